"""The manual's recipes. Prints how many calls got their answer. Usage: recipes.py PACKAGE URL CALLS"""

import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import redial_http

package, url, calls = sys.argv[1:]
redial_http.install()
sdk = import_module(package)
HI = [{"role": "user", "content": "Hi"}]


def connect() -> Any:
    match package:
        case "openai":
            client = sdk.OpenAI(base_url=f"{url}/v1", api_key="sk", max_retries=0)
            return lambda: client.chat.completions.create(model="small", messages=HI).choices[0].message.content
        case "anthropic":
            client = sdk.Anthropic(base_url=url, api_key="sk", max_retries=0)
            return lambda: client.messages.create(model="small", messages=HI, max_tokens=16).content[0].text
        case "google.genai":
            client = sdk.Client(api_key="sk", http_options={"base_url": url})
            return lambda: client.models.generate_content(model="small", contents="Hi").text
        case "langchain_openai":
            model = sdk.ChatOpenAI(model="small", base_url=f"{url}/v1", api_key="sk", max_retries=0)
            return lambda: model.invoke("Hi").content
        case "litellm":
            settings = {"api_base": f"{url}/v1", "api_key": "sk", "max_retries": 0}
            return lambda: sdk.completion("openai/small", HI, **settings).choices[0].message.content


ask = connect()
with ThreadPoolExecutor(20) as pool:
    print(list(pool.map(lambda _: ask(), range(int(calls)))).count("Hello"))
