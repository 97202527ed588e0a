"""Word tokenization, stop-word removal and stemming."""

import polars as pl
import Stemmer

_ENGLISH_STOPWORDS = (
    "a about all also am an and any are as at be been but by can do for from has have how i if in "
    "into is it its me my no not of on or other our so some such than that the their there these "
    "they this those to was we were what when which who will with would you"
)
_UNSPACED_CHARACTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"


def tokenize_texts(texts: pl.Series, language: str | None) -> pl.DataFrame:
    """Return a row for each token: the lower-cased, stemmed ``word`` and its ``text`` index."""
    normalised = texts.str.normalize("NFKC").str.to_lowercase()
    token_lists = normalised.str.extract_all(r"[\p{L}\p{M}\p{N}]+")
    tokens = token_lists.to_frame("word").with_row_index("text").explode("word").drop_nulls()
    if (unspaced := tokens.filter(pl.col("word").str.contains(_UNSPACED_CHARACTER))).height:
        tokens = pl.concat([tokens, _list_ngrams(unspaced)]).sort("text", maintain_order=True)
    if language is None:
        return tokens
    if language == "english":
        tokens = tokens.filter(~pl.col("word").is_in(_ENGLISH_STOPWORDS.split()))
    distinct = tokens["word"].unique().to_list()
    stems = Stemmer.Stemmer(language).stemWords(distinct)
    return tokens.with_columns(pl.col("word").replace(distinct, stems)) if distinct else tokens


def _list_ngrams(words: pl.DataFrame) -> pl.DataFrame:
    """List the characters and their bigrams, in the words of scripts that use no spaces."""
    word = pl.col("word")
    runs = words.with_columns(word.str.extract_all(f"{_UNSPACED_CHARACTER}+")).explode("word")
    characters = runs.with_row_index("run").with_columns(word.str.split("")).explode("word")
    bigrams = characters.with_columns(word + word.shift(-1).over("run")).drop_nulls()
    return pl.concat([characters, bigrams]).drop("run")
