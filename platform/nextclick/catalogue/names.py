"""The usual names of a catalogue's columns, and what is particular to each vendor's export.

Names are written as `plain` spells them, and an earlier one wins.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from nextclick.catalogue.options import Role
from nextclick.logs.names import plain

USUAL: dict[Role, str] = {
    "id": "itemid id sku variantsku variantid productid productsku itemsku skuid offerid articleid stockcode "
    "productcode itemcode itemno itemnumber articlenumber productnumber entityid asin movieid bookid trackid songid "
    "videoid newsid contentid listingid aid iid artikelnummer item product article gtin ean upc isbn barcode "
    "variantbarcode mpn",
    "title": "title name productname itemname producttitle itemtitle displayname posttitle movietitle booktitle "
    "headline titel bezeichnung nom titre nombre titulo",
    "description": "description body bodyhtml productdescription longdescription shortdescription summary desc content "
    "beschreibung",
    "category": "category categories categorypath categoryname productcategory productcategories itemcategory "
    "maincategory category1 categoryl1 producttype googleproductcategory genres genre department categoryid "
    "categoriesname "
    "kategorie catégorie categoría",
    "subcategory": "subcategory category2 categoryl2 itemcategory2 category3 categoryl3 itemcategory3 category4 "
    "categoryl4 itemcategory4 itemcategory5",
    "brand": "brand brands brandname itembrand productbrand vendor manufacturer marke hersteller marque marca",
    "price": "price variantprice regularprice unitprice itemprice productprice currentprice sellingprice retailprice "
    "listprice priceamount pricevalue offersprice priceinfoprice preis prix precio",
    "sale_price": "saleprice specialprice",
    "on_sale": "onsale isonsale",
    "sale_start": "datesalepricestarts specialpricefromdate",
    "sale_end": "datesalepriceends specialpricetodate salepriceeffectivedate",
    "currency": "currency currencycode pricecurrency offerspricecurrency priceinfocurrencycode",
    "tags": "tags tag producttags keywords labels",
    "available": "available isavailable variantavailable availableforsale availability instock isinstock stockstatus "
    "inventorystatus availabilitystatus verfügbar verfügbarkeit lieferbar disponible",
    "sold_out": "soldout issoldout outofstock isoutofstock unavailable discontinued isdiscontinued deleted isdeleted "
    "archived isarchived disabled isdisabled hidden ishidden inactive isinactive deletedat archivedat",
    "quantity": "stock stockquantity stockqty variantinventoryqty variantinventoryquantity inventoryquantity "
    "inventoryqty inventory stocklevel stockcount qty quantity onhand quantitytosellonfacebook bestand lagerbestand "
    "menge quantité quantite cantidad existencias quantità giacenza voorraad estoque",
    "backorder": "variantinventorypolicy inventorypolicy continuesellingwhenoutofstock backordersallowed "
    "allowbackorders backorders backorder",
    "tracked": "variantinventorytracker inventorytracker variantinventorymanagement trackinventory",
    "published": "published ispublished publishedononlinestore productonline active isactive enabled isenabled "
    "visible isvisible productvisible allowpurchases",
    "status": "status poststatus productstatus visibilityincatalog",
    "group": "itemgroupid groupid handle urlhandle variantgroup variantgroupid productgroupid styleid",
    "parent": "parent parentid parentsku postparent",
    "variants": "configurablevariations",
    "image": "variantimage variantimageurl image imagelink imageurl imagesrc productimageurl baseimage mainimage "
    "images imagessrc imagesurl picture thumbnail imurl",
    "link": "link url producturl productlink permalink",
}

# Columns that tell the variants or the warehouses of one id apart.
VARIANT_DETAILS = "size color colour variant option1value warehouse location store"
# What a shop would not show its visitors, so it never becomes a field.
PRIVATE = re.compile(r"(unit|item|product|variant|priceinfo)?cost.*|purchaseprice|wholesaleprice|margin|download\d+url")
# Any other name that promises stock, such as "Units in stock".
_NOT_THE_STOCK = (
    "low|min|max|date|code|config|manage|track|reserved|committed|incoming|inbound|safety|reorder|restock|threshold"
    "|colou?r|size|value|notif|alert|id$"
)
_LACK = "outofstock|soldout|unavailab|notinstock|notavailab|^(is|has)?(nostock|stockout|oos)(flag)?$"
ABOUT_STOCK = re.compile(rf"(?!.*({_NOT_THE_STOCK}|{_LACK}|outof)).*(stock|inventory|onhand|availab)")
# Any other name that says the opposite, such as "not_in_stock". Some name only what a shop does in that case.
ABOUT_LACK = re.compile(rf"(?!.*({_NOT_THE_STOCK}|qty|quantity|when|if|allow|show|hide|sell|days|count)).*({_LACK})")

# Words in cells, without case, spaces or punctuation. Whatever can be ordered is in stock.
YES = "true t yes y x ja oui si sí"
NO = "false f no n nein non"
IN_STOCK = (
    "instock available availablefororder preorder presale backorder onbackorder limitedavailability limitedstock "
    "limited lowstock onlineonly madetoorder unlimited auflager verfügbar lieferbar enstock disponible"
)
OUT_OF_STOCK = (
    "outofstock notinstock notstocked nostock oos soldout unavailable notavailable temporarilyunavailable "
    "currentlyunavailable discontinued instoreonly ausverkauft nichtverfügbar nichtlieferbar épuisé "
    "rupturedestock agotado"
)
UNPUBLISHED = "draft archived unlisted private pending future trash deleted disabled inactive hidden unpublished"
BACKORDERS_ALLOWED = "continue notify allow"
NOT_TRACKED = "none untracked nottracked"
TOTALS = "total totals grandtotal sum summe gesamt"
NOTHING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "None", "\\N", "(no genres listed)")


@dataclass(frozen=True)
class FeedVendor:
    name: str
    signs: tuple[str, ...] = ()  # sets of names, of which an export has all of one
    names: Mapping[Role, str] = field(default_factory=dict)  # in place of the usual ones
    between_categories: str = r"[|;]"
    between_levels: str = r"[>›»]| / "
    has_root_category: bool = False
    has_apostrophes: bool = False  # before ids that a spreadsheet would take for numbers
    attribute_name: str | None = None  # columns that name an attribute, whose value is in the next column
    attribute_list: str | None = None  # a column of name=value pairs
    translation: str | None = None  # a column that is filled in rows that only restate another


ANY_TABLE = FeedVendor("a table")
VENDORS = (
    # Its Unavailable counts the units that are set aside.
    FeedVendor("a Shopify inventory export", signs=("handle incoming committed unavailable",), names={"sold_out": ""}),
    FeedVendor(
        "a Shopify export",
        signs=("handle variantsku", "handle variantprice", "urlhandle"),
        names={"category": "productcategory standardizedproducttype type producttype customproducttype"},
        has_apostrophes=True,
        attribute_name=r"option\dname",
    ),
    FeedVendor(
        "a WooCommerce export",
        signs=("regularprice categories", "instock categories sku", "visibilityincatalog"),
        between_categories=r"(?<!\\),|\|",
        has_apostrophes=True,
        attribute_name=r"attribute\d+name",
    ),
    FeedVendor(
        "a Magento export",
        signs=("attributesetcode", "storeviewcode", "productonline", "configurablevariations", "producttype isinstock"),
        names={"category": "categories"},
        between_categories=r",(?! )|\|",
        between_levels=r"(?<!\\)/",
        has_root_category=True,
        attribute_list="additionalattributes",
        translation="storeviewcode",
    ),
)


def vendor_of(columns: Iterable[str]) -> FeedVendor:
    names = set(map(plain, columns))
    return next((one for one in VENDORS if any(set(sign.split()) <= names for sign in one.signs)), ANY_TABLE)


def named(usual: str, columns: Iterable[str]) -> list[str]:
    """The columns that have one of the names, in the names' order."""
    ranks = {name: rank for rank, name in enumerate(usual.split())}
    found = {column: rank for column in columns if (rank := ranks.get(_spelling(column))) is not None}
    return sorted(found, key=found.__getitem__)


def _spelling(column: str) -> str:
    """Without the g: of Google's namespace, or a currency after the name."""
    return plain(re.sub(r"^g:|(?i:(?<=price)[ _](eur|usd|gbp))$", "", column))
