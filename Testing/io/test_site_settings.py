"""The site's settings file."""

import pytest

from USRegQALib import InputError, SiteSettings, read_site

TEXT = '# Linac 2\r\nno_move_below_mm = 2\r\nconsole_unit = "cm"\r\nconsole_reversed = ["vertical", "lateral"]\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    (tmp_path / "site.toml").write_bytes(TEXT.encode(encoding))
    assert read_site(tmp_path / "site.toml") == SiteSettings(2.0, None, "cm", ("lateral", "vertical"))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_rather_than_read_as_another_folder(tmp_path, encoding):
    (tmp_path / "site.toml").write_bytes('constancy_folder = "Prüfung"'.encode(encoding))
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_site(tmp_path / "site.toml")


def test_the_environment_names_the_file_and_nothing_is_set_without_one(tmp_path, monkeypatch):
    monkeypatch.delenv("USREGQA_SITE", raising=False)
    assert read_site().to_dict() == {}
    (tmp_path / "site.toml").write_text("set_up_again_above_mm = 10")
    monkeypatch.setenv("USREGQA_SITE", str(tmp_path / "site.toml"))
    assert read_site().to_dict() == {"set_up_again_above_mm": 10}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("no_move_below = 2", "no site setting 'no_move_below'"),
        ("no_move_below_mm = 2,5", "line 1"),
        ('no_move_below_mm = "2 mm"', "must be a number"),
        ("no_move_below_mm = true", "must be a number"),
        ("no_move_below_mm = nan", "must be a number"),
        ("no_move_below_mm = 5\nset_up_again_above_mm = 3", "less than"),
        ('console_unit = "inch"', "mm or cm"),
        ('console_reversed = "vertical"', "a list"),
        ('chart_identifiers = "no"', "true or false"),
        (r'constancy_folder = "D:\qa"', "paths with /"),
        (r'constancy_folder = "D:\temp"', "path with /"),
        ("\nno_move_below_mm =\N{NO-BREAK SPACE}2", r"line 2.*=\\xa02"),
        ("format_version = 2", "update the extension"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_site(tmp_path / "site.toml")
