import random

import pytest

from tests.files.conftest import save


def job(number, day, **more):
    return {
        "id": number,
        "url": f"https://jobs.example/{number}?utm_campaign=day{day}",
        "title": f"Role {number % 17}",
        "company": f"Firm {number % 7}",
        "country": "NO",
        "fetched_at": f"2026-01-0{day}T10:00:{number % 60:02}",
        **more,
    }


def suggest(run, old, new):
    """The output, and the settings that it makes when pasted."""
    save("old.jl", old)
    save("new.jl", new)
    out, settings = run("suggest old.jl new.jl").out, {}
    exec(out, {}, settings)
    return out, settings


def days(change=lambda item, day: item):
    numbers = {1: range(60), 2: range(45, 100)}
    return ([change(job(number, day), day) for number in numbers[day]] for day in numbers)


def without(item, *names):
    return {name: value for name, value in item.items() if name not in names}


def test_names_the_key_the_timestamp_and_the_tracking_parameter(run):
    old, new = days()
    promoted = job(50, 2, fetched_at="later", url="https://jobs.example/50?utm_campaign=top")
    out, settings = suggest(run, old, [*new, promoted])
    assert settings == {
        "DEDUP_FIELDS": ["id"],
        "DEDUP_EXCLUDE": ["fetched_at"],
        "DEDUP_NORMALIZE": {"url": "url"},
    }
    assert "tracking parameter utm_campaign" in out
    assert "15 are in both" in out


def test_a_url_is_the_key_once_normalised(run):
    _, settings = suggest(run, *days(lambda item, day: without(item, "id")))
    assert settings["DEDUP_FIELDS"] == ["url"]
    assert settings["DEDUP_NORMALIZE"] == {"url": "url"}


def test_a_position_in_the_list_is_no_key(run):
    old, new = days(lambda item, day: without(item, "id"))
    numbered = ([{"id": at, **item} for at, item in enumerate(feed)] for feed in (old, new))
    _, settings = suggest(run, *numbered)
    assert settings["DEDUP_FIELDS"] == ["url"]
    assert settings["DEDUP_EXCLUDE"] == ["id", "fetched_at"]


def test_an_unknown_parameter_is_named(run):
    def with_session(item, day):
        return item | {"url": f"https://jobs.example/view?job={item['id']}&sid={day}"}

    out, settings = suggest(run, *days(with_session))
    assert "parameter sid" in out
    assert "parameter job" not in out
    assert settings["DEDUP_EXCLUDE"] == ["url", "fetched_at"]


def test_two_fields_can_make_the_key_and_a_moving_one_is_offered_to_watch(run):
    chance = random.Random(5)
    old = [
        {"shop": f"s{shop}", "sku": f"p{sku}", "price": chance.randrange(40)}
        for shop in range(5)
        for sku in range(30)
    ]
    new = [item | {"price": 99} if at % 15 == 0 else item for at, item in enumerate(old)]
    chance.shuffle(new)
    out, settings = suggest(run, old, new)
    assert sorted(settings["DEDUP_FIELDS"]) == ["shop", "sku"]
    assert '# DEDUP_WATCH = ["price"]' in out


def test_nested_paths_and_other_normalisers(run):
    def varied(item, day):
        return without(item, "url", "fetched_at") | {
            "title": item["title"].upper() if day == 2 else item["title"],
            "tags": ["x", f"t{item['id']}"][:: -1 if day == 2 else 1],
            "offers": [{"price": item["id"], "checked": day}],
        }

    _, settings = suggest(run, *days(varied))
    assert settings["DEDUP_EXCLUDE"] == ["offers.*.checked"]
    assert settings["DEDUP_NORMALIZE"] == {"title": "casefold", "tags": "unordered"}


def test_feeds_with_nothing_in_common_get_no_settings(run):
    for name, numbers, day in (("old.jl", range(40), 1), ("new.jl", range(100, 140), 2)):
        save(name, [job(number, day) for number in numbers])
    result = run("suggest old.jl new.jl", 1)
    assert "no field" in result.err
    assert result.out == ""


def test_an_empty_feed_is_an_error(run):
    save("old.jl", [job(1, 1)])
    save("new.jl", "")
    assert "the new feed has no records" in run("suggest old.jl new.jl", 1).err


@pytest.mark.parametrize("name", ["status", "dedup_state"])
def test_the_stamps_of_the_pipeline_are_left_out(run, name):
    def stamped(item, day):
        changed = day == 2 and item["id"] % 3 == 0
        return without(item, "id") | {
            name: "changed" if changed else "new",
            "hash": f"{item['id']:032x}",
            "changes": {"price": {"old": 1, "new": 2}} if changed else {},
        }

    old, new = days(stamped)
    out, settings = suggest(run, old, [*new, old[0] | {name: "gone"}])
    assert settings["DEDUP_FIELDS"] == ["url"]
    assert "DEDUP_WATCH" not in out
    assert f"stamps: {name}, hash, changes." in out
    assert "15 are in both" in out


def test_a_status_of_the_site_is_offered_to_watch(run):
    def with_status(item, day):
        return item | {"status": "sold" if day == 2 and item["id"] % 3 == 0 else "new"}

    out, _ = suggest(run, *days(with_status))
    assert '# DEDUP_WATCH = ["status"]' in out


@pytest.mark.parametrize("prices", [3, 10, 30])
@pytest.mark.parametrize("name", ["url", "page"])
@pytest.mark.parametrize("shared", [0, 1, 5, 30])
def test_a_price_is_never_the_key(run, prices, name, shared):
    for feed, first in (("old.jl", 0), ("new.jl", 30 - shared)):
        numbers = range(first, first + 30)
        save(feed, [{name: f"https://a.example/{n}", "price": n % prices + 0.5} for n in numbers])
    result = run("suggest old.jl new.jl", 0 if shared else 1)
    assert (f'DEDUP_FIELDS = ["{name}"]' in result.out) == bool(shared)
