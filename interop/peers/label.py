"""Labels rows, and prints each one's answer or its fate. Usage: label.py URL ROWS FOLDER RESEND"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai
import redial_http

url, rows, folder = sys.argv[1:4]
resend: Any = sys.argv[4]
redial_http.install(replay=folder, resend=resend)
client = openai.OpenAI(base_url=f"{url}/v1", api_key="sk-test")


def label(row: int) -> str | None:
    try:
        answer = client.chat.completions.create(
            model="small", messages=[{"role": "user", "content": f"Row {row}"}], extra_headers={"x-call": str(row)}
        )
    except openai.APIConnectionError as error:
        report = redial_http.report(error)
        return report.worst_fate if report else None
    return answer.choices[0].message.content


with ThreadPoolExecutor(20) as pool:
    print(*pool.map(label, range(int(rows))))
