"""Known data, written as tables of random shape. Shares no code with the readers."""

import csv
import io
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

# The last two languages have no word in linkmine's lexicon.
LANGUAGES = ["snake", "title", "camel", "de", "fr", "es", "fi", "tr"]
NAMES = {
    key: names.split("|")
    for key, names in {
        "order": "order_id|Receipt No|invoiceNumber|Belegnummer|N° commande|Pedido|kuitti|fiş",
        "item": "product|Item Name|productCode|Artikel|Produit|Artículo|tuote|ürün",
        "user": "customer_id|Member|userId|Kundennr|Client|Usuario|asiakas|müşteri",
        "quantity": "qty|Quantity|unitsSold|Menge|Quantité|Cantidad|määrä|adet",
        "rating": "rating|Stars|userRating|Bewertung|Note|Puntuación|arvosana|puan",
        "date": "created_at|Order Date|eventTime|Datum|Date|Fecha|päivä|tarih",
        "price": "unit_price|Price|listPrice|Preis|Prix|Precio|hinta|fiyat",
        "category": "product_category|Department|itemGroup|Warengruppe|Rayon|Sección|ryhmä|reyon",
        "row": "order_item_id|Row ID|lineItemId|Lfd. Nr.|Identifiant|Registro|tunnus|kayıt",
        "line": "item_no|Item #|lineNumber|Pos.|Ligne|Renglón|rivi|satır",
        "city": "customer_city|City|shipTo|Ort|Ville|Ciudad|kaupunki|şehir",
        "signup": "signup_date|Member Since|accountCreated|Kunde seit|Depuis|Alta|alkaen|üyelik",
        "average": "product_rating|Avg Rating|itemScore|Schnitt|Moyenne|Promedio|keski|ortalama",
        "discount": "discount_amount|Discount|refundAmount|Rabatt|Remise|Descuento|alennus|indirim",
        "comment": "note_text|Comment|memo|Bemerkung|Remarque|Comentario|huomio|açıklama",
        "source": "src|From Account|senderId|Von|Origine|Origen|lähettäjä|gönderen",
        "target": "dst|To Account|recipientId|Nach|Destination|Destino|saaja|alıcı",
        "weight": "weight|Count|edgeWeight|Gewicht|Poids|Peso|weight|weight",
        "lanes": "lanes|Priority|hopLimit|Spuren|Voies|Carriles|kaistat|şerit",
    }.items()
}


class Case(NamedTuple):
    text: str
    columns: dict
    """The values of each role, row by row."""


def make_ids(random, codes, prefix):
    style = random.integers(3)
    if style == 0:
        offset = int(random.choice([1, 100, 50_000]))
        return [str(code + offset) for code in codes]
    if style == 1:
        return [f"{prefix}{code:04}" for code in codes]
    words = ["".join(random.choice(list("bdfgklmnprstaeiou"), 7)) for _ in range(max(codes) + 1)]
    return [words[code] for code in codes]


def draw_popular(random, count, size):
    weights = 1 / np.arange(3, count + 3)
    return random.choice(count, size, replace=False, p=weights / weights.sum()).tolist()


def format_dates(random, days):
    pattern = random.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%Y-%m-%d %H:%M:%S"])
    return [(datetime(2024, 1, 1) + timedelta(days=float(day))).strftime(pattern) for day in days]


def draw_groups(random, max_size):
    """Return, for each row, a group, an item and a line number."""
    item_count, rows = int(random.integers(40, 200)), []
    for group in range(random.integers(80, 200)):
        items = draw_popular(random, item_count, random.integers(1, max_size + 1))
        rows += [(group, item, line) for line, item in enumerate(items, 1)]
    return map(list, zip(*rows, strict=True))


def make_distractors(random, items, users):
    prices, averages = random.integers(50, 5000, 300) / 100, random.integers(100, 500, 300) / 100
    size = len(items)
    return {
        "price": prices[items].tolist(),
        "average": averages[items].tolist(),
        "category": [["food", "home", "toys", "garden", "tools"][item % 5] for item in items],
        "city": [["Oslo", "Lima", "Pune", "Graz"][user % 4] for user in users],
        "signup": format_dates(random, [-400 - user * 7 % 300 for user in users]),
        "row": list(range(9001, 9001 + size)),
        "discount": np.where(random.random(size) < 0.2, random.integers(1, 900, size) / 100, 0),
        "comment": [
            random.choice(["call", "gift"]) if random.random() < 0.1 else "" for _ in items
        ],
    }


def make_orders(random):
    orders, items, lines = draw_groups(random, 6)
    users = random.integers(0, 40, max(orders) + 1)[orders].tolist()
    roles = {"order": make_ids(random, orders, "A"), "item": make_ids(random, items, "X")}
    distractors = make_distractors(random, items, users) | {
        "user": make_ids(random, users, "K"),
        "line": lines,
        "date": format_dates(random, [order * 0.61 for order in orders]),
        "quantity": random.geometric(0.6, len(items)).tolist(),
    }
    return write_case(random, roles, distractors)


def make_ratings(random):
    users, items, _ = draw_groups(random, 12)
    roles = {
        "user": make_ids(random, users, "K"),
        "item": make_ids(random, items, "X"),
        "rating": random.choice([1, 2, 3, 4, 5], len(items), p=[0.1, 0.1, 0.2, 0.3, 0.3]).tolist(),
    }
    if random.random() < 0.7:
        roles["date"] = format_dates(random, random.random(len(items)) * 300)
    return write_case(random, roles, make_distractors(random, items, users))


def make_edges(random):
    node_count, size = int(random.integers(30, 300)), int(random.integers(300, 900))
    sources = (node_count * random.random(size) ** 2).astype(int)
    targets = (sources + random.integers(1, node_count, size)) % node_count
    order = np.argsort(sources, kind="stable")
    ends = make_ids(random, [*sources[order], *targets[order]], "N")
    roles = {"source": ends[:size], "target": ends[size:]}
    if random.random() < 0.5:
        roles["weight"] = random.integers(1, 30, size).tolist()
    others = make_distractors(random, targets[order].tolist(), sources[order].tolist())
    distractors = {name: others[name] for name in ("row", "city", "comment", "discount")} | {
        "lanes": random.integers(1, 5, size).tolist(),
        "date": format_dates(random, random.random(size) * 300),
    }
    return write_case(random, roles, distractors, ordered=("source", "target"))


def write_case(random, roles, distractors, ordered=()):
    """Choose the distractors, column order, header, row order, row names and separator."""
    language = int(random.integers(len(LANGUAGES)))
    columns = roles | {key: cells for key, cells in distractors.items() if random.random() < 0.45}
    keys = random.permutation(list(columns)).tolist()
    if ordered and LANGUAGES[language] in ("fi", "tr"):  # nothing else could show the direction
        for index, key in zip(sorted(map(keys.index, ordered)), ordered, strict=True):
            keys[index] = key
    respell = random.choice([str, str, str.upper, str.lower]) if language != 2 else str
    header = [respell(NAMES[key][language]) for key in keys]
    rows = [list(row) for row in zip(*(columns[key] for key in keys), strict=True)]
    if random.random() < 0.3:
        rows = [rows[index] for index in random.permutation(len(rows))]
    separator, row_names = random.choice(list(",;\t|")), random.choice(["", "", "pandas", "R"])
    written = [[f"{cell:.2f}" if isinstance(cell, float) else cell for cell in row] for row in rows]
    if row_names:
        header = [""] * (row_names == "pandas") + header
        written = [[str(number), *row] for number, row in enumerate(written, row_names == "R")]
    quoting = csv.QUOTE_NONNUMERIC if row_names == "R" else csv.QUOTE_MINIMAL
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(
        [header, *written]
    )
    return Case(text.getvalue(), {key: [row[keys.index(key)] for row in rows] for key in roles})
