"""Market basket analysis: frequent itemset mining and association rule mining."""

from linkmine.rules.holdout_validation import check
from linkmine.rules.itemsets import itemsets
from linkmine.rules.mine import mine
from linkmine.rules.serialization import read
from linkmine.rules.sizes import sizes
from linkmine.rules.suggest import suggest
from linkmine.rules.top import top
from linkmine.rules.weka import weka

__all__ = ["check", "itemsets", "mine", "read", "sizes", "suggest", "top", "weka"]
