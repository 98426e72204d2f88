"""The usual names of event types, and the kind of event that each means."""

import re

from nextclick_models.clicks import Kind

# Names are compared without case, spaces or punctuation: "Product Viewed" is productviewed.
_PRODUCT_VIEWS = """
    view views viewed viewitem viewproduct viewcontent itemview itemviewed productview productviewed viewedproduct
    vieweditem prodview productdetail productdetails productdetailview productdetailviewed detail detailview
    detailpageview productpageview pdpview commerceproductviews productviews viewdetail
"""
# These are views where they have an item. Without one they are about another part of the site.
_OTHER_VIEWS = """
    click clicks clicked pageview pageviews pageviewed page pv screen visit action selectitem selectcontent productclick
    productclicked clickedproduct itemclick itemclicked listclick eventproduct watch play read like fav favorite
    favourite wishlist addtowishlist addedtowishlist productaddedtowishlist addtolist commercesaveforlaters
"""
_NAMES = {
    Kind.VIEW: _PRODUCT_VIEWS + _OTHER_VIEWS,
    Kind.CART: """
        cart carts add addtocart addedtocart addcart cartadd addtobasket addedtobasket basket basketadd addtobag
        addedtobag atc productadded productaddedtocart itemadded itemaddedtocart addedproduct addproduct additem
        additemtocart scadd commerceproductlistadds productlistadds
    """,
    Kind.PURCHASE: """
        purchase purchases purchased buy bought order orders ordered transaction transactions transactionitem
        ordercompleted completedorder orderplaced placedorder placeorder orderedproduct productordered productpurchased
        itempurchased purchasecomplete purchasecompleted completepurchase completepayment checkoutcompleted
        checkoutcomplete completedcheckout conversion clickout clickoutitem sale
        purchaseitem productspurchased ecommerceorder ecommercepurchase commercepurchases
    """,
    Kind.REMOVE: """
        remove removed removefromcart removedfromcart removecart cartremove removefrombasket removefrombag
        productremoved productremovedfromcart itemremoved itemremovedfromcart removedproduct removeproduct removeitem
        scremove commerceproductlistremovals productlistremovals
    """,
    Kind.IMPRESSION: """
        impression impressions shown ranking exposure viewitemlist itemlistviewed productlistviewed viewedproductlist
        productlistview productlistfiltered listview productimpression productimpressions itemimpression listimpression
        viewsearchresults viewpromotion promotionviewed promoview categorypageview collectionviewed viewcategory
        viewedproductcategory recommendationshown recommendationviewed viewedcollection hitsviewed
    """,
}
# Skipped even where they list items, as the steps of a checkout do.
_NOT_PRODUCT_EVENTS = """
    checkout begincheckout checkoutstarted checkoutstart startedcheckout startcheckout initiatecheckout checkoutstep
    checkoutprogress checkoutoption setcheckoutoption checkoutstepviewed checkoutstepcompleted sccheckout
    commercecheckouts addshippinginfo addpaymentinfo paymentinfoentered paymentinfosubmitted
    checkoutcontactinfosubmitted checkoutaddressinfosubmitted checkoutshippinginfosubmitted
    viewcart cartviewed viewedcart cartview cartshared viewbasket scview scopen shoppingcartpageview
    commerceproductlistviews commerceproductlistopens ecommerceabandonedcart abandonedcart
    refund refunded return returned cancel cancelled canceled orderrefunded refundedorder ordercancelled ordercanceled
    cancelledorder orderupdated fulfilledorder trnserror couponentered couponapplied coupondenied couponremoved
    removefromwishlist productremovedfromwishlist productreviewed
    selectpromotion promotionclicked promoclick search productssearched searchsubmitted homepageview
    sessionstart sessionend firstvisit firstopen userengagement scroll pageping pageleave
    changeofsortorder filterselection searchfordestination searchforpoi
    identify alias group login logout signup activeonsite
"""
# These say only that the type is in another field.
_WRAPPERS = "track event struct unstruct interaction eventproduct snowplowecommerceaction conversion"
# Shops put their own names together from a few words. None stands for a skipped event, and the first match wins.
_CART = "(cart|basket|bag|trolley)"
_COMPOUNDS = (
    (None, r"refund|(order|purchase).*(cancel|return(?!ing))|(cancel|return(?!ing)).*(order|purchase)"),
    (None, r"(remov|delet).*(wish|favou?rite|compar)|(wish|favou?rite|compar).*(remov|delet)"),
    (Kind.REMOVE, rf"(remov|delet).*{_CART}|{_CART}.*(remov|delet)"),
    (Kind.IMPRESSION, r"^(?!.*(click|select|add)).*impression"),
    (Kind.CART, rf"add(?!ress).*{_CART}|{_CART}.*add(?!ress)"),
    (None, r"^checkout(step|shipping|payment|address|delivery|begin|view)"),
)
_LONGEST_COMPOUND = 60


def type_spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_SKIPPED = frozenset(_NOT_PRODUCT_EVENTS.split())
_OPTIONAL_ITEM = frozenset(_OTHER_VIEWS.split())


def kind_of(name: str) -> Kind | None:
    """None for an unknown name, and for one that `is_skipped`."""
    return _look_up(type_spelling(name))[0]


def is_skipped(name: str) -> bool:
    """Whether such an event shows no interest in a product, whatever items it lists."""
    return _look_up(type_spelling(name))[1]


def _look_up(spelling: str) -> tuple[Kind | None, bool]:
    """Its kind, and whether it is skipped."""
    if spelling in _KINDS or spelling in _SKIPPED or len(spelling) > _LONGEST_COMPOUND:
        return _KINDS.get(spelling), spelling in _SKIPPED
    return next(((kind, kind is None) for kind, words in _COMPOUNDS if re.search(words, spelling)), (None, False))


def is_wrapper(name: str) -> bool:
    return type_spelling(name) in _WRAPPERS.split()


def needs_item(name: str) -> bool:
    """Whether such an event is faulty without an item. An order or a list may have its items in other rows."""
    spelling = type_spelling(name)
    return _KINDS.get(spelling) in (Kind.VIEW, Kind.CART, Kind.REMOVE) and spelling not in _OPTIONAL_ITEM
