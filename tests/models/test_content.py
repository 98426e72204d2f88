"""Item vectors from a catalogue, and items that nobody has clicked."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from nextclick.items.table import ItemTable
from nextclick.recommender.listing import with_listed_items
from nextclick.training.phases import Job, Training
from nextclick.training.updates import train_on_examples
from nextclick_models.content import ContentField
from nextclick_models.contract import Size
from nextclick_models.sessions import Sessions
from support import small_settings, train_in_process, write_dataset

TOPICS, PER_TOPIC = 12, 8
WORDS = ["tent", "stove", "boots", "kayak", "lantern", "rope", "helmet", "jacket", "map", "hammock", "paddle", "flask"]
CHINESE = ["帐篷", "炉子", "靴子", "皮艇", "灯笼", "绳索", "头盔", "夹克", "地图", "吊床", "船桨", "水壶"]


def item(topic, number):
    return f"{topic % TOPICS}-{number}"


def topic_of(item_id):
    return int(item_id.split("-")[0])


def catalogue(numbers=range(PER_TOPIC + 1), **fields):
    """Each field is a function of a topic and a number. The last number of each topic is never clicked."""
    pairs = [(topic, number) for topic in range(TOPICS) for number in numbers]
    columns = {name: [value(*pair) for pair in pairs] for name, value in ({"item_id": item} | fields).items()}
    return ItemTable.from_fields(columns)


def title(topic, number):
    return f"{WORDS[topic]}, model {number}"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Each click is on any item of the next topic."""
    random = np.random.default_rng(0)
    starts = random.integers(TOPICS, size=500)
    sessions = [[item(start + step, random.integers(PER_TOPIC)) for step in range(4)] for start in starts]
    return write_dataset(tmp_path_factory.mktemp("content") / "data", sessions)


def described(log, listed, folder):
    (folder / "items.parquet").write_bytes(log.items().with_catalogue(listed).to_parquet())
    return replace(log, other_items=folder / "items.parquet")


def trained(log, listed, folder, name="stamp", **changes):
    settings = small_settings(name, **{"min_steps": 12} | changes)
    return train_in_process(described(log, listed, folder), folder / "model", name, settings, refit=False)


def assert_knows(model, number):
    """The items with this number follow the topic before theirs, and lead to the one after."""
    new = [item(topic, number) for topic in range(TOPICS)]
    before = model.recommend_batch([[item(topic - 1, 0)] for topic in range(TOPICS)], 15, scenario="next-click")
    assert np.mean([own in dict(found) for own, found in zip(new, before, strict=True)]) >= 0.9
    pages = model.recommend_batch([[own] for own in new], 1, exclude_seen=True)
    assert not any(page.fallback or page.unknown_items for page in pages)
    assert np.mean([topic_of(page[0].item_id) == (topic + 1) % TOPICS for topic, page in enumerate(pages)]) >= 0.9


def own_vector(topic, number):
    return (np.eye(TOPICS)[topic] + np.random.default_rng([topic, number]).normal(0, 0.1, TOPICS)).tolist()


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("two-stage", {"title": title}),
        ("gru", {"title": lambda topic, number: f"户外{CHINESE[topic]}第{number}代"}),
        ("stamp", {"title": lambda topic, number: f"Outdoor{WORDS[topic]}{'abcdefghi'[number] * 4}"}),
        ("stamp", {"embedding": own_vector}),
        ("stamp", {"brand": lambda topic, number: WORDS[topic] if number % 2 == 0 else None}),
    ],
    ids=["titles", "chinese", "compounds", "own vectors", "half empty"],
)
def test_items_that_nobody_clicked_are_recommended_and_understood(log, tmp_path, name, fields):
    model = trained(log, catalogue(**fields), tmp_path, name, **({"head": 20} if name == "two-stage" else {}))
    assert model.model.clicks[model.items.numbers[item(0, PER_TOPIC)]] == 0
    assert_knows(model, PER_TOPIC)


def test_a_newer_catalogue_adds_its_items_to_a_copy_and_moves_no_other(log, tmp_path):
    model = trained(log, catalogue(title=title), tmp_path)
    state = {name: value.clone() for name, value in model.model.state_dict().items()}
    renamed = catalogue(range(PER_TOPIC + 2), title=lambda t, n: title(t, n) if n > PER_TOPIC else "renamed")
    newer = model.with_catalogue(renamed)
    assert_knows(newer, PER_TOPIC + 1)
    assert torch.equal(newer.model.vectors[: len(model.items)], model.model.vectors)
    torch.testing.assert_close(model.model.state_dict(), state, rtol=0, atol=0)
    assert model.recommend([item(0, PER_TOPIC + 1)]).fallback
    assert with_listed_items(newer.model, newer.item_table)[0] is newer.model


def test_items_that_were_learned_online_keep_their_tokens_and_may_get_some_late(log, tmp_path):
    loaded = trained(log, catalogue(title=title), tmp_path)
    model, listed, late = loaded.model, loaded.items.numbers[item(1, PER_TOPIC)], len(loaded.items)
    embedding, sessions = model.item_embedding, Sessions.of([[listed, late]] * 3)
    embedding.doubts[listed], tokens = 0.4, embedding.token_embedding.weight.clone()
    model.grow(Size(late + 1))
    model.count(sessions)
    train_on_examples(model, *sessions.examples(), {}, 1000, np.random.default_rng(0))
    assert torch.equal(embedding.token_embedding.weight, tokens)
    assert model.vectors[listed].norm() == pytest.approx(1)

    newer = ItemTable.from_fields({"item_id": ["late"], "title": [title(2, 0)]})
    table = loaded.item_table.renumbered([*loaded.items.ids, "late"]).with_catalogue(newer)
    described_late, _ = with_listed_items(model, table)
    assert (described_late.vectors != model.vectors).any(1).nonzero().tolist() == [[late]]


def test_a_shuffled_catalogue_leaves_the_model_as_it_is_without_one(log, tmp_path):
    random = np.random.default_rng(0)
    wrong = catalogue(
        title=lambda *_: title(random.integers(TOPICS), random.integers(PER_TOPIC)),
        category=lambda *_: random.choice(WORDS).item(),
        price=lambda *_: random.uniform(1, 100),
        embedding=lambda *_: random.normal(size=8).tolist(),
    )
    model, plain = trained(log, wrong, tmp_path), trained(log, catalogue(), tmp_path)
    assert len(plain.items) == TOPICS * PER_TOPIC < len(model.items)
    assert torch.equal(model.model.vectors[: len(plain.items)], plain.model.vectors)
    assert model.recommend([item(0, PER_TOPIC)]).fallback
    assert len(model.recommend([item(0, 0)], candidates=[item(0, PER_TOPIC)])) == 1


def test_only_the_fields_that_say_something_are_used(log, tmp_path):
    random = np.random.default_rng(0)
    mixed = catalogue(
        category=lambda topic, _: f"Outdoors > {WORDS[topic]}",
        price=lambda topic, _: 2.0**topic,
        brand=lambda *_: random.choice(WORDS).item(),
        group=lambda *_: str(random.integers(30)),
    )
    reports = []
    training = Training(Job(described(log, mixed, tmp_path), "stamp", small_settings("stamp")), watcher=reports.append)
    training.count("train")
    assert reports[-1].result == "item vectors use category, price"
    assert training.model.item_embedding.tokens.fields == [ContentField.CATEGORY, ContentField.PRICE]


def test_a_flood_of_unclicked_items_leaves_most_places_to_the_clicked_ones(log, tmp_path):
    model = trained(log, catalogue(range(10 * PER_TOPIC), category=lambda topic, _: WORDS[topic]), tmp_path)
    lists = model.recommend_batch([[item(topic, 0)] for topic in range(TOPICS)], 8)
    assert np.mean([model.model.clicks[model.items.numbers[own]] > 0 for found in lists for own, _ in found]) > 0.75


def test_a_variant_shares_what_its_product_has_learned(log, tmp_path):
    variants = catalogue(group=lambda topic, number: f"product {topic}" if number >= PER_TOPIC - 2 else None)
    assert_knows(trained(log, variants, tmp_path), PER_TOPIC)


def test_a_vector_is_the_unit_sum_of_its_id_and_its_tokens(log, tmp_path):
    model = trained(log, catalogue(title=title, group=lambda topic, _: WORDS[topic]), tmp_path, epochs=1)
    embedding, number = model.model.item_embedding, model.items.numbers[item(3, 2)]
    _, tokens, _ = embedding.tokens.bags(torch.tensor([number]))
    is_group = embedding.tokens.vocabulary[tokens] % 8 == ContentField.GROUP
    words, (group,) = (embedding.token_embedding.weight[tokens[which]] for which in (~is_group, is_group))
    total = embedding.weight[number] + (words.sum(0) / 3**0.5 + group) / 2**0.5
    assert len(words) == 3
    torch.testing.assert_close(model.model.vectors[number], total / total.norm())
