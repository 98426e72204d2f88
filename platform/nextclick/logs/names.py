"""The usual names of a log's columns."""

import re
from collections.abc import Iterable
from functools import lru_cache

from nextclick.logs.options import NO_COLUMN, LogOptions

# For each role, groups of names: a name in an earlier group wins, and two in one group are a doubt.
_USUAL = {
    "session": ("sessionid", "session sessionkey sessionno sessid sid usersession visitid visit gasessionid"),
    "item": (
        "itemid itemids",
        "productid productids sku skuid skus aid iid articleid asin itemkey itemno itemnumber productcode stockcode",
        "productsku itemsku variantsku lineitemsku articlenumber productnumber itemcode",
        "item items product products article",
        "movieid trackid songid videoid bookid newsid contentid listingid placeid locationid venueid poiid pageid",
    ),
    "user": (
        "userid",
        "user uid visitorid visitor customerid customer clientid userpseudoid memberid accountid userkey",
    ),
    "time": (
        "timestamp timestamps eventtimestamp eventtime",
        "ts datetime unixtime unixtimestamp epoch clicktime clicktimestamp clickedat viewedat occurredat eventts",
        "time times createdat",
        "date eventdate",
    ),
    "offset": ("timeframe",),
    "event": ("eventtype", "event eventname action actiontype behavior behaviortype behaviour interaction", "type"),
}
ROLES = tuple(_USUAL)
_RANKS = {name: (role, rank) for role in ROLES for rank, group in enumerate(_USUAL[role]) for name in group.split()}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Without case, punctuation, a RecBole type, or a note in brackets."""
    return re.sub(r":\w+\s*$|[(\[].*[)\]]|[\W_]", "", name.casefold())


@lru_cache(maxsize=4096)
def _usual(name: str) -> tuple[str, int] | None:
    spellings = plain(name), plain(name.rpartition(".")[2]), re.sub(r"(utc|gmt|[mun]s|sec)$", "", plain(name))
    return next((_RANKS[spelling] for spelling in spellings if spelling in _RANKS), None)


def usual_for(role: str, names: Iterable[str]) -> list[str]:
    """The names that fit the role best."""
    ranks = {name: usual[1] for name in names if (usual := _usual(name)) and usual[0] == role}
    return [name for name, rank in ranks.items() if rank == min(ranks.values())]


def spelled_like(wanted: str, names: Iterable[str]) -> list[str]:
    names = list(names)
    if wanted in names:
        return [wanted]
    return [name for name in names if plain(wanted) in {plain(name), plain(name.rpartition(".")[2])} - {""}]


def column_option(role: str, options: LogOptions) -> str | None:
    return getattr(options, f"{role}_column")


def named_by_options(names: Iterable[str], options: LogOptions) -> set[str]:
    """The roles whose option spells one of the names."""
    names = list(names)
    wanted = {role: column_option(role, options) for role in ROLES}
    return {
        role
        for role, name in wanted.items()
        if name and name != NO_COLUMN and not name.isdecimal() and spelled_like(name, names)
    }


def roles_among(names: Iterable[str], options: LogOptions) -> set[str]:
    names = list(names)
    return named_by_options(names, options) | {usual[0] for name in names if (usual := _usual(name))}
