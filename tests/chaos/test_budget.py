from chaos.budget import NEAR, run


async def test_a_cap_holds_and_the_ledger_hides_no_bill_while_runners_are_killed():
    figures = await run(kills=2)
    assert 0 < figures["billed"] <= figures["ledger"] <= figures["cap"] < figures["ledger"] + NEAR
