"""Text as the decoder's symbols: SentencePiece's pieces, numbered as in fairseq's dictionary."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence

BOS, PAD, EOS, UNK = range(4)
_FREQUENT = 10


class Vocabulary:
    def __init__(self, model: bytes) -> None:
        """`model` is a serialised SentencePiece model."""
        from sentencepiece import SentencePieceProcessor

        self.model = model
        self._pieces = SentencePieceProcessor(model_proto=model)
        self.symbols: list[str] = self._pieces.id_to_piece(list(range(len(self._pieces))))

    @staticmethod
    def least(texts: Sequence[str]) -> int:
        """The fewest symbols that can spell these texts."""
        return len({" ", *"".join(texts)}) + UNK + 1

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Vocabulary:
        """A unigram model of `size` symbols, or fewer if the texts do not hold that many."""
        from sentencepiece import SentencePieceTrainer

        # SentencePiece considers a string only if different letters follow it, and so would spell out "which".
        counts = Counter(word for text in texts for word in text.split())
        hints = [word + word[-1] for word, count in counts.most_common(size) if count >= _FREQUENT]
        model = io.BytesIO()
        SentencePieceTrainer.train(
            sentence_iterator=iter([*texts, *hints]),
            model_writer=model,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            bos_id=BOS,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
            num_threads=1,  # with more, the pieces depend on their number
            minloglevel=2,
        )
        return cls(model.getvalue())

    def target(self, text: str) -> list[int]:
        return [*self._pieces.encode(text.lower()), EOS]

    def text(self, tokens: Iterable[int]) -> str:
        pieces = "".join(self.symbols[token] for token in tokens if token != EOS)
        return " ".join(pieces.replace("\N{LOWER ONE EIGHTH BLOCK}", " ").split())
