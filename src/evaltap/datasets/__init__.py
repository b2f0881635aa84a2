"""Files and Python rows to cases, and the one reader each for text and YAML."""

from evaltap.datasets.cases import packed_cases, read_cases
from evaltap.datasets.files import read_text
from evaltap.datasets.yaml_reader import Document, load_yaml, parse_yaml

__all__ = ["Document", "load_yaml", "packed_cases", "parse_yaml", "read_cases", "read_text"]
