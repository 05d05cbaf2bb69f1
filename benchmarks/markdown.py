"""Markdown formatting of benchmark results."""

import os
import platform
import re
from datetime import date
from pathlib import Path

import pandas as pd

from dpzoo.analysis.formatting.output import format_cells

CPU_INFO_PATH = Path("/proc/cpuinfo")


def format_number(number: float, significant_digits: int = 2) -> str:
    rounded = float(f"{number:.{significant_digits}g}")
    return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:g}"


def format_table(frame: pd.DataFrame, label_column_count: int) -> str:
    """Format a Markdown table, right-aligning the columns after the first `label_column_count`."""
    header, rows, _ = format_cells(frame)
    alignment = ["---"] * label_column_count + ["---:"] * (len(header) - label_column_count)
    lines = []
    for row in [header, alignment, *rows]:
        escaped = [text.replace("|", r"\|") for text in row]
        lines.append(f"| {' | '.join(escaped)} |")
    return "\n".join(lines)


def describe_environment() -> str:
    """Return the date, core count, processor and operating system as a phrase."""
    cpu_info = CPU_INFO_PATH.read_text() if CPU_INFO_PATH.exists() else ""
    match = re.search(r"model name\s*: (.*)", cpu_info)
    processor = match[1] if match else platform.machine()
    return f"{date.today()} on {os.cpu_count()} cores ({processor}, {platform.system()})"
