"""Recall@10 of `roost memory search`. Run: python -m benchmarks.recall FOLDER [off|auto]

FOLDER holds LoCoMo dialogues (Maharana et al., 2024), which become daily notes, a bullet a turn.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

from tests.harness import ROOST


def recalls(dialogue, home, embeddings):
    """For each question, the share of its evidence that is among the ten hits."""
    (notes := home / "agents" / "main" / "memory").mkdir(parents=True)
    (home / "roost.toml").write_text(f'[memory]\nembeddings = "{embeddings}"')
    turns = {}
    for conversation in dialogue["conversations"]:
        day = datetime.strptime(conversation["date"].partition(" on ")[2], "%d %B, %Y")  # noqa: DTZ007
        file = notes / f"{day:%Y-%m-%d}.md"
        lines = file.read_text().splitlines() if file.exists() else []
        for turn in conversation["turns"]:
            lines.append(f"- {turn['speaker']}: {' '.join(turn['text'].split())}")
            turns[f"memory/{file.name}", len(lines)] = turn["id"]
        file.write_text("\n".join(lines))

    def roost(*arguments, **more):
        environment = os.environ | {"ROOST_HOME": str(home)}
        return subprocess.check_output(
            [ROOST, "memory", *arguments], env=environment, text=True, **more
        )

    if embeddings != "off":
        roost("index")
    questions = dialogue["questions"]
    answers = roost("search", "-", input="\n".join(each["question"] for each in questions))
    for question, answer in zip(questions, answers.splitlines(), strict=True):
        found = {turns[hit["path"], hit["line"]] for hit in json.loads(answer)["hits"]}
        yield len(found & set(question["evidence"])) / len(set(question["evidence"]))


def recall(folder, embeddings):
    shares = []
    for file in sorted(folder.glob("*.json")):
        with tempfile.TemporaryDirectory() as home:
            shares += recalls(json.loads(file.read_text()), Path(home), embeddings)
    return statistics.mean(shares), len(shares)


if __name__ == "__main__":
    for setting in sys.argv[2:] or ("off", "auto"):
        print(
            "embeddings {}: {:.3f} over {} questions".format(
                setting, *recall(Path(sys.argv[1]), setting)
            )
        )
