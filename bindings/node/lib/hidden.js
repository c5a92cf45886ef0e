// Keeps values on objects that are not ours.
"use strict";

/** Its subclasses give their private fields to the object that is passed. */
class Given {
  /** @param {object} object */
  constructor(object) {
    return object;
  }
}

/**
 * It is used as a WeakMap is. An entry in one of those for each call would slow the collector down.
 * @template T
 * @returns {{ get(object: unknown): T | undefined, set(object: object, value: T): void }}
 */
function hiddenField() {
  return class Field extends Given {
    /** @type {T | undefined} */
    #value;

    /** @param {unknown} object */
    static get(object) {
      return typeof object === "object" && object !== null && #value in object ? object.#value : undefined;
    }

    /**
     * @param {object} object
     * @param {T} value
     */
    static set(object, value) {
      (#value in object ? object : new Field(object)).#value = value;
    }
  };
}

module.exports = { hiddenField };
