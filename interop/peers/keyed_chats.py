"""Makes the chat calls that FILE has no answer to, and adds theirs. Usage: keyed_chats.py URL FILE CALLS"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai

client, answers = openai.OpenAI(base_url=sys.argv[1], api_key="sk-test"), Path(sys.argv[2])


def call(number: int) -> None:
    answer = client.chat.completions.create(
        model=["small", "large"][number % 2],
        messages=[{"role": "user", "content": "Hi"}],
        stream=number % 3 == 0,
        extra_headers={"x-call": str(number), "Idempotency-Key": f"call-{number}"},
    )
    if isinstance(answer, openai.Stream):
        text = "".join(chunk.choices[0].delta.content or "" for chunk in answer)
    else:
        text = answer.choices[0].message.content or ""
    with answers.open("a") as file:
        file.write(f"{number} {text}\n")


done = {int(line.split()[0]) for line in answers.read_text().splitlines()}
with ThreadPoolExecutor(16) as pool:
    list(pool.map(call, [number for number in range(int(sys.argv[3])) if number not in done]))
