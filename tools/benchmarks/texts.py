"""The real texts that are embedded and translated, picked from WikiText-2."""

import re
from dataclasses import dataclass
from typing import Literal

from benchmarks.process import Failure

# all-MiniLM reads this much of a text, and a translation may be this long.
MAX_TOKENS = 256
SENTENCE_WORDS = range(8, 41)


@dataclass(frozen=True)
class Texts:
    unit: Literal["paragraphs", "sentences"]
    count: int
    prefix: str = ""
    beams: int = 1
    one_at_a_time: bool = False

    def pick(self, wikitext: str) -> list[str]:
        """Evenly from the whole file."""
        lines = [_as_typed(line) for line in wikitext.splitlines()]
        found = [line for line in lines if line and not line.startswith("=")]
        if self.unit == "sentences":
            sentences = (
                sentence for line in found for sentence in re.split(r"(?<=[a-z]{2}\.) (?=[A-Z])", line)
            )
            found = [sentence for sentence in sentences if len(sentence.split()) in SENTENCE_WORDS]
        if len(found) < self.count:
            raise Failure(f"--text has {len(found)} {self.unit}, and {self.count} are needed")
        return [self.prefix + found[index * len(found) // self.count] for index in range(self.count)]


def _as_typed(line: str) -> str:
    """WikiText puts spaces around punctuation, and writes a hyphen as " @-@ "."""
    line = re.sub(r" @(.)@ ", r"\1", line.strip())
    return re.sub(r" (?=[.,;:!?)%]|'s\b)|(?<=\() ", "", line)
