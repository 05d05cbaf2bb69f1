"""The HTML page builder."""

import pandas as pd

from dpzoo.analysis.html.page import Page


def test_page_escapes_all_text():
    text = "<script>x</script>"
    page = Page(text, text)
    page.add_heading(text)
    page.add_answer([text])
    page.add_code([text])
    page.add_table(pd.DataFrame({text: [text]}), text)
    for html in (page.render_html(), page._repr_html_()):
        assert "<script>" not in html
        assert html.count("&lt;script&gt;") >= 8
