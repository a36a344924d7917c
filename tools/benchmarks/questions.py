"""Made-up notes, each with a question that exactly one of its sentences answers."""

import random
from dataclasses import dataclass


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


PEOPLE = _items(
    """Anna, Boris, Carmen, Dr. Okafor, Elena, Farid, Greta, Hiro, Ines, Jamal, Mrs. Kowalski, Liam, Mei,
    Nadia, Oscar, Priya, Quentin, Rosa, Mr. Silva, Tomas, Ulla, Victor, Wanda, Yusuf, Zoe"""
)


@dataclass(frozen=True)
class Relation:
    statements: tuple[str, ...]  # of {0}, a person, and {1}, a value
    questions: tuple[str, ...]
    values: list[str]


def _relation(statements: str, questions: str, values: str) -> Relation:
    return Relation(tuple(statements.split("|")), tuple(questions.split("|")), _items(values))


RELATIONS = (
    _relation(
        "{0} lives in {1}.|Last spring {0} moved to {1} for good.|{1} has been home to {0} for years.",
        "Where does {0} live?|Which city is {0}'s home?",
        "Lisbon, Oslo, Nairobi, Denver, Kyoto, Quito, Perth, Krakow",
    ),
    _relation(
        "{0} works as a {1}.|After a long training, {0} became a {1}.",
        "What is {0}'s job?|What does {0} do for a living?",
        "baker, pilot, plumber, dentist, florist, carpenter, librarian, surgeon",
    ),
    _relation(
        "{0} drives a {1} van.|The van that {0} bought is {1}.",
        "What colour is {0}'s van?",
        "yellow, green, purple, silver, black, white, pink, brown",
    ),
    _relation(
        "{0} has a dog called {1}.|Every morning {0} walks {1}, an old dog from the shelter.",
        "What is the name of {0}'s dog?|What is {0}'s dog called?",
        "Biscuit, Rocket, Pepper, Mango, Ziggy, Waffles, Bramble, Noodle",
    ),
    _relation(
        "{0} joined the company in {1}.|The company hired {0} in {1}, after two interviews.",
        "In which year did {0} join the company?|When was {0} hired?",
        "1987, 1994, 1999, 2003, 2008, 2011, 2016, 2021",
    ),
    _relation(
        "{0} paid ${1} for lunch.|The lunch bill for {0} came to ${1}.",
        "How much did {0}'s lunch cost?|What did {0} pay for lunch?",
        "12.50, 8.75, 23.40, 16.20, 31.90, 9.60, 27.15, 14.85",
    ),
    _relation(
        "{0} is allergic to {1}.|Never serve {1} to {0}, who has an allergy.",
        "What is {0} allergic to?|Which food must {0} avoid?",
        "peanuts, shrimp, strawberries, sesame, celery, mustard, walnuts, kiwi",
    ),
    _relation(
        "{0} plays the {1}.|In the town band, the {1} is played by {0}.",
        "Which instrument does {0} play?",
        "violin, trumpet, cello, flute, banjo, harp, clarinet, accordion",
    ),
    _relation(
        "{0} has the day off on {1}.|On {1} the office does without {0}, whose day off it is.",
        "On which day is {0} off work?|When is {0}'s day off?",
        "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday",
    ),
    _relation(
        "{0} left the keys in the {1}.|The keys that {0} lost turned up in the {1}.",
        "Where were {0}'s keys?",
        "garage, kitchen, attic, cellar, greenhouse, bathroom, laundry, shed",
    ),
    _relation(
        "{0} works in room {1}.|You will find the desk of {0} in room no. {1} upstairs.",
        "Which room does {0} work in?|What is the number of {0}'s room?",
        "104, 238, 317, 452, 569, 673, 781, 826",
    ),
    _relation(
        "{0} is learning {1}.|Twice a week, {0} goes to an evening class in {1}.",
        "Which language is {0} studying?",
        "Swahili, Finnish, Korean, Turkish, Hungarian, Welsh, Arabic, Dutch",
    ),
)

ASIDES = (
    "It rained for most of the week.",
    "Nobody could remember who had booked the hall.",
    "The printer on the second floor is broken again.",
    "The next meeting starts at 9.30 a.m. and should be short.",
    "Please return borrowed books, cups, chargers, etc. to the front desk.",
    "Is there anything else to discuss?",
    "The new bridge is about 1.2 km long.",
    "Everyone agreed that the coffee has improved!",
    "A delivery from the U.S. is expected soon.",
    "Several people arrived late because of the strike.",
)


@dataclass(frozen=True)
class Question:
    sentences: list[str]
    source: int
    text: str
    value: str
    rivals: list[str]  # the values that the note gives for other people

    def document(self, without: int | None = None) -> str:
        """Paragraphs of five sentences."""
        starts = range(0, len(self.sentences), 5)
        numbered = [(index, text) for index, text in enumerate(self.sentences) if index != without]
        paragraphs = (
            " ".join(text for index, text in numbered if 0 <= index - start < 5) for start in starts
        )
        return "\n\n".join(filter(None, paragraphs))

    def is_answered_by(self, answer: str) -> bool:
        return [value for value in (self.value, *self.rivals) if value.lower() in answer.lower()] == [
            self.value
        ]


def make_question(rng: random.Random, length: int) -> Question:
    """Beside the source stand the same fact about two other people, and two other facts about its person."""
    asked, *others = rng.sample(RELATIONS, len(RELATIONS))
    person, *people = rng.sample(PEOPLE, len(PEOPLE))
    value, *rivals = rng.sample(asked.values, 3)

    def state(relation: Relation, who: str, what: str | None = None) -> str:
        return rng.choice(relation.statements).format(who, what or rng.choice(relation.values))

    source = state(asked, person, value)
    sentences = [source, *(state(asked, who, what) for who, what in zip(people, rivals, strict=False))]
    sentences += [state(relation, person) for relation in others[:2]]
    sentences += rng.sample(ASIDES, 2)
    unrelated = [(relation, who) for relation in others for who in people]
    sentences += [state(*pair) for pair in rng.sample(unrelated, length - len(sentences))]
    rng.shuffle(sentences)
    return Question(
        sentences, sentences.index(source), rng.choice(asked.questions).format(person), value, rivals
    )
