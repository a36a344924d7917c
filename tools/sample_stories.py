"""Has SmolLM2 write the bundled model's training text: FOLDER/stories.jsonl.

usage: sample_stories.py ATTN_RUN FOLDER

Every step is seeded, and a run that was stopped goes on where it left off.
"""

import json
import random
import subprocess
import sys
from pathlib import Path

TEACHER = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
STORIES = 5000
# A cool temperature keeps the words simple, and the penalty keeps so small a teacher from looping.
SAMPLING = "--max-tokens 180 --temperature 0.6 --top-k 20 --min-p 0.1 --repetition-penalty 1.08"

GIRLS = ["Lily", "Emma", "Mia", "Anna", "Lucy", "Rose", "Sara", "Amy"]
BOYS = ["Tom", "Ben", "Sam", "Jack", "Leo", "Max", "Tim", "Finn"]
ANIMALS = ["dog", "cat", "rabbit", "bird", "bear", "fox", "mouse", "duck", "frog", "fish"]
TRAITS = ["little", "little", "little", "happy", "kind", "brave", "shy", "small"]
PLACES = ["park", "garden", "forest", "beach", "farm", "river", "store", "pond"]
TOPICS = [
    "a red ball", "a lost toy", "the rain", "a new friend", "a big tree", "a cake", "a boat", "the snow",
    "a flower", "the moon", "a box", "sharing", "bedtime", "a kite", "an apple", "helping mom", "a hat",
    "a book", "a gift", "a sunny day",
]  # fmt: skip


def opening(generator: random.Random) -> str:
    pick = generator.choice
    name, kind = pick([(pick(GIRLS), "girl"), (pick(BOYS), "boy"), (pick(GIRLS + BOYS), pick(ANIMALS))])
    hero = f"a {pick(TRAITS)} {kind} named {name}"
    return pick(
        [
            f"Once upon a time, there was {hero}",
            f"Once upon a time, there was {hero}.",
            f"Once upon a time there was {hero}",
            f"Once upon a time, {hero} lived",
            f"There was once {hero}",
            f"One day, {name} went to the {pick(PLACES)}",
            f"{name} was a {pick(TRAITS)} {kind}",
            f"The {pick(TRAITS)} {kind}",
        ]
    )


def request(generator: random.Random) -> dict[str, str]:
    """A chat in which the teacher has begun its answer. `batch` returns the opening under `meta`."""
    task = f"Write a very short story in simple words for a three-year-old, about {generator.choice(TOPICS)}."
    start = opening(generator)
    return {"prompt": f"<|im_start|>user\n{task}<|im_end|>\n<|im_start|>assistant\n{start}", "opening": start}


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    program, folder = sys.argv[1], Path(sys.argv[2])
    teacher, stories = folder / "teacher.bin", folder / "stories.jsonl"
    if not teacher.exists():
        subprocess.run([program, "convert", "-m", TEACHER, "--precision", "q8", "-o", teacher], check=True)
    generator = random.Random(0)
    requests = "".join(json.dumps(request(generator)) + "\n" for _ in range(STORIES))
    subprocess.run(
        [program, "batch", "-m", teacher, "--raw", *SAMPLING.split(), "--output", stories],
        input=requests.encode(),
        check=True,
    )


if __name__ == "__main__":
    main()
