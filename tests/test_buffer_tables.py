"""Tables of buffers as spreadsheets save them."""

import pytest

import tensorplan as tp
from tensorplan._core.pack import Buffers

CSV = "id,lower,upper,size\na,0,2,6400\nb,1,3,3200\nc,2,4,6400\n"


def read(text):
    """The table as it is written back."""
    data = text.encode() if isinstance(text, str) else text
    rows = Buffers.from_csv(data).to_csv([0] * 9).splitlines()
    return "".join(row.rpartition(",")[0] + "\n" for row in rows)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "Buffers of the encoder\n\n" + CSV,
        '\ufeffsize,,,\r\n"Exported on 3 May, 2025",,,\r\n' + CSV,
        CSV.replace("00\n", "00.0\n"),
        CSV.replace("size\n", "size,Remarks\n").replace("3200", "3200,the mask"),
        CSV + "Total,,,16000\n",
        CSV + "\n,,,16000\n",
        CSV.replace("id,lower", '"ID","Lower"'),
    ],
)
def test_a_spreadsheets_table_reads_as_the_plain_one(text, separator):
    assert read(text.replace(",", separator)) == CSV


def test_only_the_headers_separator_separates():
    assert read("sep=;\nid;lower;upper;size\na,b;0;2;64,00\n") == 'id,lower,upper,size\n"a,b",0,2,64\n'


@pytest.mark.parametrize("row", ["sum,3,5,16000", "total,3,5,64"])
def test_a_buffer_may_have_the_name_of_a_total(row):
    assert read(f"{CSV}{row}\n") == f"{CSV}{row}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV + "Total,3,9,16000", 'line 5: "Total" looks like a row of totals'),
        (CSV + "Grand total:,0,4,16000", "line 5: .* row of totals"),
        (CSV + "SUM,3,9,16000", "line 5: .* row of totals"),
        (CSV + "d,,,64", "line 5: lower is missing"),
        (CSV.replace("b,1,3,3200", "b,,,6400"), "line 3: this row has no lifetime"),
        (CSV + "d,0,1,6.000", 'line 5: size is "6.000"'),
        ("Title\nd,0,1,64\n" + CSV, "line 2: this looks like a buffer, but is above the header"),
        ("Title\n\nid;lower;size\n", 'line 3: the column "upper" is missing'),
        ("a,0,2,64\n", "line 1: the file has no header"),
        (CSV.encode("utf-16"), "line 1: this is not UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(text, message):
    with pytest.raises(tp.FormatError, match=message):
        read(text)
