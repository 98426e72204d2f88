"""Time and memory to read a catalogue in each form, and to refuse files that are past a limit."""

import argparse
import bz2
import csv
import gzip
import json
import lzma
import multiprocessing
import resource
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from nextclick.catalogue.reading import read_catalogue
from nextclick.errors import UserError

SHOPIFY_HEADER = (
    "Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Name,Option1 Value,Variant SKU,"
    "Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Image Src,Status\n"
)
MEGABYTE = 10**6


def products(count: int) -> Iterator[dict[str, str]]:
    for number in range(count):
        yield {
            "id": f"sku-{number}",
            "title": f"Product {number}, in size {number % 4}",
            "description": f"<p>Product {number} is light, strong and made to last.</p>\n<p>Wash it at 40 degrees.</p>",
            "product_type": f"Department {number % 20} > Shelf {number % 500}",
            "brand": f"Brand {number % 1000}",
            "price": f"{number % 50_000 / 100:.2f} EUR",
            "availability": "in_stock" if number % 7 else "out_of_stock",
            "item_group_id": f"product-{number // 4}",
            "image_link": f"https://shop.example/images/{number}.jpg",
        }


def write_feeds(folder: Path, count: int) -> list[Path]:
    table = pd.DataFrame(products(count))
    table.to_csv(folder / "merchant.tsv", sep="\t", index=False)
    table.to_parquet(folder / "table.parquet")
    with (folder / "table.jsonl").open("w") as file:
        file.writelines(json.dumps(product) + "\n" for product in products(count))
    with (folder / "merchant.xml").open("w") as file:
        file.write('<rss xmlns:g="http://base.google.com/ns/1.0"><channel>')
        for product in products(count):
            elements = (f"<g:{name}>{value.replace('<', '&lt;')}</g:{name}>" for name, value in product.items())
            file.write(f"<item>{''.join(elements)}</item>")
        file.write("</channel></rss>")
    with (folder / "shopify.csv").open("w", newline="") as file:
        file.write(SHOPIFY_HEADER)
        writer = csv.writer(file)
        for number, product in enumerate(products(count)):
            sku, title, body, category, brand, price, _, handle, image = product.values()
            shared = [""] * 7 if number % 4 else [title, body, brand, category, "new, light", "TRUE", "Size"]
            writer.writerow([handle, *shared, number % 4, sku, "shopify", number % 7, "deny", price[:-4], image, ""])
    return sorted(folder.iterdir())


def write_oversized(folder: Path) -> list[Path]:
    """A 200 MB line, and 8 GB packed in each way. Zip members hold 1 GB, which takes less time to write."""
    (folder / "line.csv").write_bytes(b"id,title\n1," + b"a" * 200 * MEGABYTE)
    (folder / "line.xml").write_bytes(b"<rss><item><id>" + b"a" * 200 * MEGABYTE)
    packers: dict[str, Callable[[bytes], bytes]] = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    for suffix, pack in packers.items():
        (folder / f"newlines.csv.{suffix}").write_bytes(pack(b"id,title\n") + pack(b"\n" * 8 * MEGABYTE) * 1000)
    (folder / "rows.csv.gz").write_bytes(gzip.compress(b"id,title\n") + gzip.compress(b"1,a\n" * 2 * MEGABYTE) * 1000)
    (folder / "spaces.xml.gz").write_bytes(gzip.compress(b"<rss>") + gzip.compress(b" " * 8 * MEGABYTE) * 1000)
    with zipfile.ZipFile(folder / "newlines.zip", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("a", "w") as part:
        for _ in range(100):
            part.write(b"\n" * 10 * MEGABYTE)
    (folder / "newlines.xlsx").write_bytes((folder / "newlines.zip").read_bytes())
    return sorted(folder.iterdir())


def measure(path: Path) -> str:
    started, cpu_started = time.perf_counter(), time.process_time()
    try:
        outcome = f"{len(read_catalogue(path, None, ['sku-1', 'sku-2']).items):,} items"
    except UserError as error:
        outcome = str(error).removeprefix(str(path)).partition(". ")[0].strip()
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    size = path.stat().st_size / MEGABYTE
    return f"| {path.name} | {size:,.1f} | {seconds:.2f} | {cpu:.2f} | {peak:,.0f} | {outcome} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["feeds", "limits"])
    parser.add_argument("--items", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print("| File | MB | Seconds | CPU seconds | Peak MB | Outcome |\n|---|---|---|---|---|---|")
    fresh = multiprocessing.get_context("spawn")  # a process for each task, so that each has a peak of its own
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        if arguments.what == "feeds":
            writing = pool.submit(write_feeds, Path(scratch), arguments.items)
        else:
            writing = pool.submit(write_oversized, Path(scratch))
        for row in pool.map(measure, writing.result()):
            print(row, flush=True)


if __name__ == "__main__":
    main()
