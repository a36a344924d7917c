"""Small tokenizers of GPT-2's kind, which can encode any text."""

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers


def train_byte_bpe(texts: list[str], size: int, special_tokens: list[str]) -> Tokenizer:
    """The special tokens get the first ids, then come the 256 bytes, then the merges."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=special_tokens,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
