"""What an agency asks of a PDF file, and Typst does not write."""

from pathlib import Path

import pikepdf


def finish_pdf(path: Path) -> None:
    """Make the file open at its bookmarks, and lay it out for fast web view."""
    with pikepdf.open(path, allow_overwriting_input=True) as pdf:
        if "/Outlines" in pdf.Root:
            pdf.Root.PageMode = pikepdf.Name.UseOutlines
        streams = pikepdf.ObjectStreamMode.generate
        pdf.save(path, linearize=True, deterministic_id=True, object_stream_mode=streams)
