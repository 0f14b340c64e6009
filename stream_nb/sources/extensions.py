"""The file name extensions that tell sources apart."""

from pathlib import Path

JSON = {".jsonl", ".ndjson", ".jsonlines", ".json"}
TABLES = {".csv": ",", ".tsv": "\t", ".tab": "\t"}  # each with its usual separator
HDF5 = {".h5", ".hdf5", ".hdf", ".he5"}
PNG_OR_JPEG = {".png", ".jpg", ".jpeg", ".jpe", ".jfif"}
IMAGES = PNG_OR_JPEG | {
    ".apng", ".avif", ".bmp", ".dds", ".dib", ".gif", ".heic", ".heif", ".ico", ".j2k", ".jp2",
    ".jxl", ".pbm", ".pcx", ".pgm", ".pnm", ".ppm", ".psd", ".qoi", ".tga", ".tif", ".tiff",
    ".webp",
}  # fmt: skip
KNOWN = {".txt", ".text", *JSON, *TABLES, *HDF5, *IMAGES}

# Files that would otherwise be taken for plain lines in a wrong encoding.
ADVICE = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "save it as CSV"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst", ".zip"), "unpack it first"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "give it as sqlite:///PATH, with --query"),
}


def of(path: str) -> str:
    return Path(path).suffix.lower()
