from newt_cli.terminal import one_line, plain, show, table


def test_a_table_in_a_pipe_is_aligned_and_never_wrapped(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    rows = table("key", "turns", "error", numbers=(1,))
    rows.add_row(one_line("花生"), "1,000,000", "")
    rows.add_row(one_line("a\x1b"), "2", plain(f"{'long ' * 50}line\nand another"))
    show(rows)
    assert capsys.readouterr().out.splitlines() == [
        "key        turns  error",
        "花生   1,000,000",
        f"a\\x1b          2  {'long ' * 50}line",
        "                  and another",
    ]
