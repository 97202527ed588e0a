"""Request and response schemas, and their limits. The type names are published through OpenAPI."""

from math import isfinite
from typing import Annotated, Literal, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictInt,
    StrictStr,
    field_validator,
    model_validator,
    with_config,
)

from linkmine.runtime.messages import format_value

MAX_BODY_BYTES = 1 << 20
MAX_LIST_LENGTH = 1000
MAX_ID_COUNT = 10_000
MAX_GROUP_SIZE = 100
MAX_ID_LENGTH = 2000
MAX_BATCH_SIZE = 1000
MAX_BATCH_ITEM_COUNT = 100_000
MAX_BOOST_COUNT = 5
READ_TIMEOUT = 10

type Text = Annotated[StrictStr, Field(max_length=MAX_ID_LENGTH)]
type Id = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)] | Text
type Ids = Annotated[list[Id], Field(max_length=MAX_ID_COUNT)]
type Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


def _check_scalar(value: object) -> object:
    """Validate a `Scalar` with one error, where a union would report one for each member."""
    if (
        (isinstance(value, str) and len(value) <= MAX_ID_LENGTH)
        or (isinstance(value, int) and abs(value) < 2**63)
        or (isinstance(value, float) and isfinite(value))
    ):
        return value
    raise ValueError(f"expected a string, a number, true or false, not {format_value(value)}")


def _expand_condition(condition: object) -> object:
    """Expand a value or a list of values to the operator ``in``."""
    if isinstance(condition, dict):
        return condition
    return {"in": condition if isinstance(condition, list) else [condition]}


type _Scalar = bool | int | float | str
type Scalar = Annotated[_Scalar, PlainValidator(_check_scalar, json_schema_input_type=_Scalar)]
type Scalars = Annotated[list[Scalar], Field(max_length=MAX_ID_COUNT)]

Condition = TypedDict(
    "Condition",
    {
        "in": Scalars,
        "not_in": Scalars,
        "all": Annotated[list[Scalar], Field(max_length=100)],
        "gt": Number,
        "gte": Number,
        "lt": Number,
        "lte": Number,
    },
    total=False,
)
with_config(extra="forbid", strict=True)(Condition)

type Filter = Annotated[
    dict[
        Text,
        Annotated[
            Condition,
            Field(min_length=1),
            BeforeValidator(_expand_condition, json_schema_input_type=Scalar | Scalars | Condition),
        ],
    ],
    Field(max_length=100),
]


class Boost(_Request):
    """A factor on the scores of the items that match a filter. Below 1, it demotes them."""

    filter: Filter
    factor: float = Field(ge=0.001, le=1000)


class ListOptions(_Request):
    """The length of a list, and the rules on its items."""

    n: int = Field(default=10, ge=1, le=MAX_LIST_LENGTH)
    allow: Ids | None = None
    block: Ids | None = None
    filter: Filter | None = Field(
        default=None, description="For catalogue columns: a value, a list of values or operators."
    )
    boosts: Annotated[list[Boost], Field(max_length=MAX_BOOST_COUNT)] | None = None
    max_per: Annotated[dict[Text, Annotated[int, Field(ge=1)]], Field(max_length=10)] | None = (
        Field(
            default=None, description="For catalogue columns: the maximum of items with one value."
        )
    )


class SimilarRequest(ListOptions):
    """A query for the items most similar to an item."""

    item: Id


class ListRequest(ListOptions):
    """A top-N query for a group, or for a user's id, latest history and attributes."""

    user: Id | None = None
    group: Annotated[list[Id], Field(min_length=1, max_length=MAX_GROUP_SIZE)] | None = None
    history: Ids | Annotated[dict[Text, Number], Field(max_length=MAX_ID_COUNT)] | None = Field(
        default=None, description="Liked or clicked items, oldest first, or each item's rating."
    )
    attributes: (
        Annotated[dict[Text, Number | Text | list[Text] | list[Number]], Field(max_length=100)]
        | None
    ) = None
    strategy: Literal["average", "least-misery", "most-pleasure"] = "average"
    include_seen: bool | None = None
    reasons: int = Field(default=0, ge=0, le=20)

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        has_user = not (self.user is None and self.history is None and self.attributes is None)
        if has_user == (self.group is not None):
            raise ValueError("set either group, or any of user, history and attributes")
        if self.reasons and self.group:
            raise ValueError("reasons cannot be used with group")
        return self


class BatchRequest(_Request):
    """Several top-N queries."""

    requests: Annotated[list[ListRequest], Field(min_length=1, max_length=MAX_BATCH_SIZE)]

    @model_validator(mode="after")
    def _check_item_count(self) -> Self:
        if (item_count := sum(request.n for request in self.requests)) > MAX_BATCH_ITEM_COUNT:
            raise ValueError(f"n may sum to {MAX_BATCH_ITEM_COUNT:,}, not to {item_count:,}")
        return self


class Event(_Request):
    """An interaction of a user with an item. Either may be unknown to the model."""

    user: Id
    item: Id
    type: Annotated[StrictStr, Field(max_length=100)] | None = Field(
        default=None, description="Such as view, cart, purchase, return or dislike."
    )
    value: Annotated[Number, Field(ge=-1e9, le=1e9)] | None = Field(
        default=None, description="A rating, or an amount such as a quantity."
    )
    id: Id | None = Field(default=None, description="The idempotency key.")

    @field_validator("id")
    @classmethod
    def _check_id(cls, key: int | str | None) -> int | str | None:
        if key == "":
            raise ValueError("an idempotency key must not be empty")
        return key


class EventsRequest(_Request):
    """The events to log, oldest first."""

    events: Annotated[list[Event], Field(min_length=1, max_length=MAX_BATCH_SIZE)]


@with_config(extra="forbid", strict=True)
class Pair(TypedDict):  # validated several times faster than a model
    """A user-item pair."""

    user: Id
    item: Id


class PairsRequest(_Request):
    """The pairs to predict."""

    pairs: Annotated[list[Pair], Field(min_length=1, max_length=MAX_ID_COUNT)]


class Reason(BaseModel):
    """An item of the user's history, and its fraction of the evidence for a recommendation."""

    item: int | str
    share: float
    title: str | None = None


class Entry(BaseModel):
    """A recommended item. ``fallback`` marks a popular item used where the model has no score."""

    item: int | str
    score: float
    fallback: bool = False
    title: str | None = None
    because: list[Reason] | None = None


class Listed(BaseModel):
    """Items in descending order of score."""

    items: list[Entry]
    notes: list[str]


class BatchResults(BaseModel):
    """Lists in the order of the requests."""

    results: list[Listed]


class Acknowledgement(BaseModel):
    """The numbers of events that were committed now, and that had been committed before."""

    stored: int
    duplicates: int


class Prediction(Pair):
    """A predicted rating, or a ranking score."""

    prediction: float
    fallback: bool


class Predictions(BaseModel):
    """Predictions in the order of the request's pairs."""

    predictions: list[Prediction]


class Health(BaseModel):
    """The status is stale while a model or catalogue fails to load, and the old one is served."""

    status: Literal["ok", "stale"]
    model: str
    version: int
    catalogue_version: int | None = None
