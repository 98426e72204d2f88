"""A made-up shop's click log."""

import numpy as np
import pandas as pd

# Within an aisle, shoppers tend to move on to the next kind of product, and to stay with their brand.
AISLES = [
    ["tent", "sleeping-bag", "camp-stove", "lantern"],
    ["coffee-beans", "grinder", "kettle", "mug"],
    ["camera", "lens", "tripod", "memory-card"],
    ["running-shoes", "socks", "shorts", "water-bottle"],
    ["seeds", "flower-pot", "trowel", "watering-can"],
]
BRANDS = 20


def shop_log(sessions: int = 6000, seed: int = 0) -> pd.DataFrame:
    """Sessions that start about eight minutes apart, by users who each favour one aisle."""
    random = np.random.default_rng(seed)
    appeal = 1 / np.arange(2, BRANDS + 2)
    appeal /= appeal.sum()
    rows = []
    for session, start in enumerate(random.exponential(480, sessions).cumsum()):
        user = random.integers(max(1, sessions // 5))
        aisle = AISLES[user % len(AISLES) if random.random() < 0.7 else random.integers(len(AISLES))]
        kind, brand = random.integers(len(aisle)), random.choice(BRANDS, p=appeal)
        for second in start + random.uniform(5, 90, 1 + random.geometric(0.3)).cumsum():
            rows.append((f"s{session}", f"u{user}", f"{aisle[kind % len(aisle)]}-{brand + 1:02d}", int(second)))
            kind += random.random() < 0.7
            brand = brand if random.random() < 0.6 else random.choice(BRANDS, p=appeal)
    log = pd.DataFrame(rows, columns=["session_id", "user_id", "item_id", "timestamp"])
    return log.assign(timestamp=pd.to_datetime(log["timestamp"], unit="s", origin="2026-01-01"))
