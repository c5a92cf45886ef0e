// Keeps values on objects that are not ours.
"use strict";

/** The constructor returns its argument, so a subclass adds its private fields to that object. */
class Given {
  /** @param {object} object */
  constructor(object) {
    return object;
  }
}

/**
 * A replacement for a WeakMap, in which an entry for each call would slow garbage collection.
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
