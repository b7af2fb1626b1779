"""Stop words: the English list, and how a choice of languages and words is read."""

import logging
from collections.abc import Iterable

import stop_words as published

from ..errors import InputError

#: Function words only. The particles up, down, out and off are not among them, for they carry
#: the meaning of "top up", "server down" and "locked out".
_ENGLISH = """
    a an the this that these those each every either neither some any no none all both few fewer
    many much more most less least several such other others another own same enough

    i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself
    she her hers herself it its itself they them their theirs themselves one ones oneself anybody
    anyone anything everybody everyone everything nobody nothing somebody someone something

    what which who whom whose when where why how whatever whichever whoever whenever wherever
    however whereas whereby wherein whether

    am is are was were be been being have has had having do does did doing can cannot could may
    might must shall should will would ought

    about above across after against along amid among amongst around as at before behind below
    beneath beside besides between beyond by despite during except for from in inside into near of
    on onto outside over per since than through throughout till to toward towards under unlike
    until upon versus via vs with within without

    and or nor but so yet if unless because although though while whilst then else also therefore
    thus hence moreover furthermore nevertheless nonetheless otherwise instead meanwhile etc

    not never ever always often sometimes already still again once now here there anywhere
    everywhere nowhere somewhere elsewhere somehow anyway hereby herein thereby therein thereof
    very too quite rather just only even almost perhaps maybe indeed
"""
#: Contractions that were typed with no apostrophe, or that a token_pattern cut or left whole.
_CONTRACTIONS = """
    aint arent cant couldnt didnt doesnt dont hadnt hasnt havent isnt mustnt shouldnt wasnt werent
    wont wouldnt im ive youre youve youll theyre theyve weve thats theres whats
    aren couldn didn doesn hadn hasn isn mustn needn shouldn wasn weren wouldn ll ve re
    y'all
"""
#: The published Turkish list is ISO 8859-9 that was read as Latin-1.
_TURKISH_LETTERS = str.maketrans("ýþð", "ışğ")

log = logging.getLogger("dcosim")


def _is_language(name: str) -> bool:
    return name in published.AVAILABLE_LANGUAGES


def _words_of(language: str) -> Iterable[str]:
    if language == "english":
        return (_ENGLISH + _CONTRACTIONS).split()
    words = published.get_stop_words(language)
    if language == "turkish":
        return [word.translate(_TURKISH_LETTERS) for word in words]
    return words


def stop_words_of(choice: str | Iterable[str] | None) -> set[str]:
    """Return the stop words for None, "english", "english,german", or languages and words."""
    if choice is None or choice is False:
        return set()
    if isinstance(choice, str):
        items = [item.strip() for item in choice.split(",") if item.strip()]
    else:
        items = list(choice) if isinstance(choice, Iterable) else [choice]
    if not all(isinstance(item, str) for item in items):
        raise InputError("stop_words must be a language, a list of languages or words, or None.")
    languages = set(filter(_is_language, items))
    if isinstance(choice, str) and not languages:
        known = ", ".join(sorted(published.AVAILABLE_LANGUAGES))
        raise InputError(
            f"stop_words must be a list of words, None, or some of {known}; not {choice!r}."
        )
    if not isinstance(choice, str) and languages != set(items):
        # In a list that holds plain words, "polish" is a word too.
        if items[0] in languages:
            log.warning("%r is taken as a stop word, for its list holds other words too", items[0])
        languages = set()
    words = {str(item) for item in items} - languages
    return words.union(*(_words_of(language) for language in languages))
