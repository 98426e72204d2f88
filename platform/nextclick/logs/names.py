"""The usual names of a log's columns."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from nextclick.logs.options import NO_COLUMN, LogOptions

# For each role, groups of names, spelled plainly. A name in an earlier group wins, and two in one group are a doubt.
# A name with * may have other words before it.
_USUAL = {
    "item": (
        "itemid itemids",
        "productid productids sku skuid skus aid iid articleid asin itemkey itemno itemnumber productcode stockcode",
        "productsku itemsku variantsku lineitemsku articlenumber productnumber itemcode tisku productviewsku "
        "contentids objectids nextitem targetitem",
        "item items product products article",
        "*productid *itemid *sku",
        "variantid movieid trackid songid videoid bookid newsid contentid listingid placeid locationid venueid poiid "
        "pageid artistid gameid courseid hotelid businessid",
    ),
    "history": ("itemidlist itemlist previtems previousitems itemhistory itemseq itemsequence",),
    "session": (
        "sessionid",
        "session sessionkey sessionno sessid sid usersession visitid visit gasessionid domainsessionid idvisit",
        "*sessionid *visitid sessionuuid sessiontoken",
        "sessionnumber sessionindex gasessionnumber domainsessionidx visitnum visitnumber",
    ),
    "order": (
        "orderid orderno ordernumber ordernr invoice invoiceno invoiceid invoicenumber",
        "transactionid basketid receiptid receiptno billno",
        "*orderid",
    ),
    "user": (
        "userid",
        "user uid customerid customer memberid accountid userkey authenticatedusertoken",
        "*userid *customerid customerno customernumber shopperid buyerid reviewerid profileid mpid",
    ),
    "visitor": (
        "userpseudoid anonymousid domainuserid visitorid visitor fullvisitorid idvisitor",
        "clientid deviceid cookieid cookie anonid browserid guestid ecid ecidid usertoken mcvisid clientsessionuserid",
        "networkuserid distinctid amplitudeid fbp *visitorid *anonymousid *cookieid",
    ),
    "time": (
        "timestamp timestamps eventtimestamp eventtime derivedtstamp",
        "ts datetime unixtime unixtimestamp epoch clicktime clicktimestamp clickedat viewedat occurredat eventts "
        "eventdatetime collectortstamp originaltimestamp hittime clienteventtime unixreviewtime "
        "timestampunixtime",
        "time times",
        "createdat orderedat purchasedat invoicedate orderdate ordertime datecreated transactiondate purchasedate",
        "sentat",
        "receivedat servertime",
        "*timestamp *tstamp",
        "date eventdate",
    ),
    "offset": ("timeframe",),
    "event": (
        "eventtype",
        "event eventname action actiontype behavior behaviortype behaviour interaction interactiontype",
        "type seaction productaction eventaction eventsubtype",
    ),
    "label": ("label clicked isclick isclicked",),
    "impression": ("isimpression",),
    "event_id": ("insertid messageid", "eventid eventuuid", "uuid"),
    "total": ("itemrevenue linetotal linevalue lineamount rowtotal pricetotal",),
    "price": ("price unitprice itemprice productprice lineitemprice tiprice",),
    "quantity": ("quantity qty itemquantity productquantity lineitemquantity tiquantity qtyordered productqty",),
    "value": ("value eventvalue revenue purchaserevenue", "amount total"),
    "crawler": ("isbot iscrawler", "useragent rawuseragent *useragent"),
}
ROLES = ("session", "item", "user", "visitor", "time", "offset", "event", "value", "event_id")  # those with an option
_RANKS = {
    name: (role, rank, place)
    for role, groups in _USUAL.items()
    for rank, group in enumerate(groups)
    for place, name in enumerate(group.split())
}
# A header with one of these roles has what a log needs of the other.
_SERVES_AS = {"visitor": "user", "order": "session", "history": "item"}

_LONGEST_NAME = 200
_ENDINGS = r"(hash|hashed|epoch|unix|utc|gmt|[mun]s|sec|millis|micros)+$"
_ONLY_SHOWN = {"related", "similar", "recommended", "recommendations", "impression", "impressions"}
# With one of these words before it, a usual name is about another item, person or moment.
_ELSEWHERE = {
    *("first", "last", "prev", "previous", "next", "parent", "refr", "referrer"),
    *("order", "line", "seller", "creation", "start", *_ONLY_SHOWN),
}
_ABOUT_A_PERSON = r"(?i)(^|\.)\$?(user_?properties|person|person_?properties|traits|set|set_once)\."


class Usual(NamedTuple):
    role: str
    rank: int  # its group
    place: int  # in its group


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Without case, punctuation, a RecBole type, or a note in brackets."""
    return re.sub(r":\w+\s*$|[(\[].*[)\]]|[\W_]", "", name[:_LONGEST_NAME].casefold())


@lru_cache(maxsize=4096)
def usual(name: str) -> Usual | None:
    if len(name) > _LONGEST_NAME:  # a cell of data, on trial as a header
        return None
    found = next((Usual(*_RANKS[spelling]) for spelling in _spellings(name) if spelling in _RANKS), None)
    if found and found.role not in ("user", "visitor") and re.search(_ABOUT_A_PERSON, name):
        return None
    return found


def _spellings(name: str) -> Iterator[str]:
    """From the whole name to ever less of it: items.id is an item id, and so is shop_item_id_hash."""
    yield plain(name)
    parent, _, leaf = name.rpartition(".")
    owner = _words(parent.rpartition(".")[2])
    if _ELSEWHERE & (set(owner) - {"order", "line"}) or _ONLY_SHOWN & set(_words(parent)):
        return
    if owner:
        yield plain("".join(owner) + leaf)
        if plain(leaf) == "id" and not {"page", "line"} & set(owner):
            yield owner[-1] if owner[-1] in ("items", "products") else owner[-1] + "id"
    yield plain(leaf)
    yield re.sub(_ENDINGS, "", plain(leaf))
    words = _words(leaf)
    for start in range(1, len(words)):
        if not _ELSEWHERE & set(words[:start]):
            yield "*" + re.sub(_ENDINGS, "", "".join(words[start:]))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.partition(":")[0])]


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
    roles = named_by_options(names, options) | {found.role for name in names if (found := usual(name))}
    return roles | {_SERVES_AS[role] for role in roles & _SERVES_AS.keys()}
