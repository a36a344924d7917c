"""Output under pydantic's schemas, judged by pydantic.

The model's weights are random, so only the constraint can make its output valid.
"""

import json
import subprocess
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import UUID4, AnyUrl, BaseModel, EmailStr, Field, HttpUrl, PositiveFloat, create_model

SAMPLES = 20

# Random logits seldom end a value on their own.
NUDGES = {'"': 4, "]": 4, "}": 4, ",": 3.5, "@": 3, ".": 2}


class Color(Enum):
    RED = "red"
    ROSE = "rose"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    born: date | None = None


TYPES = {
    "date": date,
    "datetime": datetime,
    "time": time,
    "timedelta": timedelta,
    "uuid": UUID,
    "uuid4": UUID4,
    "url": AnyUrl,
    "http url": HttpUrl,
    "email": EmailStr,
    "ipv4": IPv4Address,
    "ipv6": IPv6Address,
    "decimal": Decimal,
    "bounded decimal": Annotated[Decimal, Field(ge=0, le=100)],
    "confidence": Annotated[float, Field(ge=0, le=1)],
    "open interval": Annotated[float, Field(gt=0, lt=1)],
    "positive": PositiveFloat,
    "multiple": Annotated[int, Field(multiple_of=5)],
    "pattern": Annotated[str, Field(pattern=r"^[A-Z]{3}-\d{4}$")],
    "set": Annotated[set[Annotated[str, Field(max_length=2)]], Field(min_length=2)],
    "set of enums": Annotated[set[Color], Field(min_length=2)],
    "tuple": tuple[int, str],
    "discriminated union": Annotated[Cat | Dog, Field(discriminator="kind")],
    "dict by enum": dict[Color, int],
    "counted dict": Annotated[dict[str, bool], Field(min_length=1, max_length=2)],
}


@pytest.mark.parametrize("name", TYPES)
def test_pydantic_accepts_every_output(attn_run, pytestconfig, name):
    record = create_model("Record", value=(TYPES[name], ...))
    model = pytestconfig.rootpath / "tests/fixtures/gpt2"
    ids = json.loads((model / "tokenizer.json").read_text())["model"]["vocab"]
    command = [attn_run.path, "batch", "-m", model, "-t", "1", "-n", "500", "--temperature", "1"]
    command += ["--samples", str(SAMPLES), "--json-schema", json.dumps(record.model_json_schema())]
    command += [f"--logit-bias={ids[token]}={bias}" for token, bias in NUDGES.items()]

    run = subprocess.run(command, input=b'{"prompt": "Go"}', stdout=subprocess.PIPE, check=True)

    results = [json.loads(line) for line in run.stdout.splitlines()]
    assert len(results) == SAMPLES
    for result in results:
        record.model_validate_json(result["text"])
