"""The words of column names and of category values, by concept. They are evidence, never proof."""

from unicodedata import combining, normalize


def fold_text(text: str) -> str:
    """Return ``text`` in lower case and without accents."""
    if text.isascii():
        return text.lower()
    return "".join(char for char in normalize("NFKD", text.casefold()) if not combining(char))


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(fold_text(text).split())


# Labels say how a thing is named, and nothing about what it is.
KEY = _split_words(
    "id ids no nr num number nummer numero code codigo codice key ref reference uuid "
    "号 编号 番号 код"
)
TITLE = _split_words("name title description label nom nombre nome naam titel bezeichnung 名 名称")
FILLER = _split_words("unique token float of de del du di da is at on unix utc gmt combined")

SOURCE = _split_words(
    "source src from start origin orig init sender follower citing voter rater truster trustor "
    "caller payer referrer parent exporter regulator pickup pu referring von quelle origen origem "
    "origine depart anfang"
)
TARGET = _split_words(
    "target tgt to dst dest destination end term receiver recipient followee followed following "
    "follows cited ratee trustee callee payee child friend neighbor neighbour similar candidate "
    "importer dropoff do resp nach ziel destino destinazione cible arrivee"
)
FOLLOWER = _split_words("follower")
FOLLOWED = _split_words("followee followed following follows")
PARENT = _split_words("parent manager supervisor")
ORDER = _split_words(
    "order sale docket transaction trans tid txn invoice receipt basket bill ticket cart check "
    "bon beleg bestellung bestell rechnung auftrag commande facture pedido factura "
    "fatura ordine scontrino bestelling 订单 注文 заказ чек"
)
SESSION = _split_words("session visit")
USER = _split_words(
    "user uid customer cust member client shopper buyer reviewer rater voter critic "
    "taster visitor guest listener viewer reader player student subscriber "
    "household account person email profile kunde nutzer benutzer utilisateur "
    "cliente usuario utente klant gebruiker 用户 客户 顧客 ユーザー клиент"
)
ITEM = _split_words(
    "item items iid product products movie film sku asin isbn upc ean barcode "
    "variant stock article goods book track song video game app anime recipe joke "
    "course hotel restaurant business place venue poi album artist page url wine "
    "beer dish artikel produkt ware produit producto articulo produto prodotto "
    "articolo pelicula 商品 产品 товар"
)
STORE = _split_words("store shop branch outlet till register terminal filiale kasse magasin tienda")
RATING = _split_words(
    "rating ratings stars star overall score grade vote bewertung note puntuacion "
    "calificacion valoracion nota avaliacao voto valutazione beoordeling 评分 評価 "
    "оценка"
)
QUANTITY = _split_words(
    "quantity qty units menge anzahl quantite cantidad quantidade quantita aantal 数量 количество"
)
AMOUNT = QUANTITY + _split_words(
    "plays listens clicks views visits purchases count counts cnt frequency freq weight hours "
    "minutes playtime amount clicked purchased bought watched"
)
VALUE = _split_words(
    "value values val v r label like liked recommend recommended preference strength feedback"
)
PRICE = _split_words(
    "price sales revenue total subtotal paid preis betrag prix montant precio prezzo"
)
SIGNED = _split_words("rating sign trust vote sentiment")
# The likeliest comes first.
WEIGHT = _split_words(
    "weight weights wt w gewicht poids peso value strength count frequency freq amount score "
    "similarity confidence correlation korrelation affinity anzahl rating sign trust vote sentiment"
)
PROBABILITY = _split_words("probability prob")
WEIGHT += PROBABILITY
COST = _split_words(
    "cost length distance dist km miles meters metres duration minutes seconds latency time lange "
    "distanz entfernung longueur distancia"
)
DATE = _split_words("date datum fecha data 日期 日付 дата")
TIME = DATE + _split_words(
    "timestamp datetime time ts epoch zeit uhrzeit heure hora 时间 日時 время"
)
SEQUENCE = _split_words("timeframe step sequence seq")
EVENT = _split_words(
    "event action behavior behaviour activity interaction feedback reaction aktion"
)
STATUS = _split_words("status statut estado stato")
ROW = _split_words("row index line position edge unnamed zeile ligne")
ATTRIBUTE = _split_words(
    "type category group class genre brand segment region country city state zip method mode "
    "currency channel year month day dow weekday hour week age gender discount refund tax fee "
    "profit shipping ship delivery due updated modified avg average mean imdb lat lon lng latitude "
    "longitude seller vendor supplier cashier employee staff release released published birth dob "
    "signup joined registered registration kategorie categorie categoria jahr"
)
SCENARIO = _split_words(
    "scenario cascade outbreak story meme event incident rumor rumour hashtag topic"
)
LOCATION = _split_words(
    "sensor location blog site website outlet node junction station place account user"
)
IMPACT = _split_words("impact damage penalty loss cost harm extent")
DELAY = _split_words("time timestamp date datetime ts seconds minutes hours days delay step")
CLASS = _split_words("label class category clase classe klasse")
TEXT = _split_words("text title body abstract content contents description summary keywords")
ENTITY = _split_words("paper author actor gene protein drug disease company group tag")
OTHER = _split_words(
    "node nodes knoten vertex link left right first second head tail u subject object airport "
    "address interactor predicate relation winner loser created ordered sold net play listen "
    "review purchase"
)

# Default event weights. A negated or reversing word gives the negative of the action's weight.
EVENT_WEIGHTS = {
    **dict.fromkeys(
        _split_words("view pv pageview click impression visit open play watch listen"), 1.0
    ),
    **dict.fromkeys(_split_words("read search browse seen detail download stream"), 1.0),
    **dict.fromkeys(
        _split_words("cart basket wishlist wish fav favorite favourite bookmark save"), 3.0
    ),
    **dict.fromkeys(_split_words("checkout share comment follow subscribe rate review add"), 3.0),
    **dict.fromkeys(_split_words("purchase buy bought order transaction sale payment kauf"), 5.0),
    **dict.fromkeys(_split_words("like love up upvote verkauf achat vente compra venta"), 5.0),
    **dict.fromkeys(_split_words("skip"), -1.0),
    **dict.fromkeys(_split_words("hate down downvote hide block report dismiss"), -5.0),
}
NEGATION = _split_words("not no non nao pas nicht niet nie не")
# These are the starts of words.
REVERSAL = _split_words(
    "return refund cancel void remov delet chargeback failed storn retour annul anul geannul "
    "rembours devol devuel reembols"
)
TOTAL_PATTERN = (
    r"(?i)(.+ )?(sub-?)?totals?:?|sum|summe|gesamt(summe|ergebnis)?|"
    r"totale|totaal|итого|[合总][计計]"
)
TOTAL_STEMS = ["tota", "sum", "gesamt", "итого", "计", "計"]
"""Every match of `TOTAL_PATTERN` holds one of these."""
