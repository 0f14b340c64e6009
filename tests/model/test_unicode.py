"""A model folds text as its own version of Unicode does, on whichever Python runs it."""

import unicodedata

import pytest

from stream_nb.features import spelling, unicode
from stream_nb.features.featuriser import Featuriser
from stream_nb.settings import Schema
from tests.model import unicode_reference
from tests.model.test_text import actual_features

# What unicode_reference.py prints on Python 3.11 to 3.15.
DIGESTS = {
    "14.0.0": "fc8447ac29a78fcf",
    "15.0.0": "3698cc640749e477",
    "15.1.0": "3698cc640749e477",
    "16.0.0": "de415a96df969bfa",
    "17.0.0": "3f42892400e22f53",
}


@pytest.mark.parametrize("version", unicode.VERSIONS)
def test_folding_and_roles_are_those_of_the_python_with_that_unicode(version):
    rules = spelling.for_text(1, version)
    assert unicode_reference.digest(rules.fold, rules.role) == DIGESTS[version]


def test_the_reference_gives_its_recorded_digest():
    recorded = DIGESTS.get(unicodedata.unidata_version)
    if not recorded:
        pytest.skip("this Python's Unicode is newer than any model's")
    assert unicode_reference.digest(unicode_reference.fold, unicode_reference.role) == recorded


@pytest.mark.parametrize(
    ("text", "folded", "since"),
    [
        ("\U0001e030", "а", "15.0.0"),
        ("a\U0001ccecb", "awb", "16.0.0"),
        ("\ua7cb", "ɤ", "16.0.0"),
        ("\ua7f1", "s", "17.0.0"),
        ("\U00016ea0", "\U00016ebb", "17.0.0"),
        ("a\u1add\u0301", "á\u1add", "17.0.0"),
    ],
    ids=ascii,
)
def test_a_character_folds_only_from_the_version_that_has_it(text, folded, since):
    for version in unicode.VERSIONS:
        first, second = actual_features([text, folded], Schema(featuriser=1, unicode=version))
        assert (first == second) == (version >= since), version


def test_kirat_rai_vowels_compose_but_under_featuriser_1_only_beside_a_mark():
    apart, composed = "\U00016d67\U00016d67", "\U00016d68"
    texts = [apart, composed, f"{apart} x\u0316", f"{composed} x\u0316"]
    new, old = (actual_features(texts, schema) for schema in (Schema(), Schema(featuriser=1)))
    assert new[0] == new[1]
    assert old[0] != old[1]
    assert old[2] == old[3]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (Schema(unicode="13.0.0"), r"Unicode 13\.0\.0"),
        (Schema(unicode="99.0.0"), r"Unicode 99\.0\.0.*upgrade"),
        (Schema(featuriser=99), "featuriser 99.*upgrade"),
    ],
)
def test_an_unknown_version_is_refused(schema, cause):
    with pytest.raises(ValueError, match=cause):
        Featuriser(schema)
