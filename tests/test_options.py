import pytest

from nextclick.api.options import ReplayOptions, TuneOptions
from nextclick.errors import UserError
from nextclick.options import keywords_of, parse_options, with_defaults


def test_flat_keywords_fill_their_groups():
    options = parse_options(TuneOptions, {"model": "gru", "seed": 3, "item_column": "sku", "trials": "4"})
    assert (options.model, options.job.seed, options.data.log.item_column) == ("gru", 3, "sku")
    assert (options.sweep.trials, options.job.refit) == (4, True)
    assert (options.data.log.model_fields_set, options.data.split.model_fields_set) == ({"item_column"}, set())


def test_the_released_keywords_are_all_there():
    released = {"model", "recipe", "workers", "seed", "refit", "resume", "trials", "minutes", "gpu_share", "preset"}
    assert released <= keywords_of(TuneOptions).keys()
    assert {"model", "strategies", "chunks", "seeds", "distance", "test_share"} <= keywords_of(ReplayOptions).keys()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"sede": 1}, "There is no option sede"),
        ({"job": {"seed": 1}}, "There is no option job"),
        ({"seed": -1}, "seed: Input should be greater"),
        ({"workers": 1.5}, "workers: Input should be a valid integer"),
        ({"workers": 2, "gpu_share": 0.5}, "for trials of one worker"),
    ],
)
def test_a_bad_keyword_is_named(keywords, message):
    with pytest.raises(UserError, match=message):
        parse_options(TuneOptions, keywords)


def test_defaults_yield_to_what_was_given():
    split = parse_options(ReplayOptions, {"test_share": 0.08}).data.split
    filled = with_defaults(split, test_share=0.4, validation_share=0.05)
    assert (filled.test_share, filled.validation_share) == (0.08, 0.05)
