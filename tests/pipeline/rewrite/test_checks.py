"""Which replies may stand for the built-in wording."""

import pytest

from perturb.data import read_toml
from perturb.pipeline.rewrite.checks import judge
from perturb.pipeline.rewrite.prompts import Reply, Request

RETRY = Request("agent", "The fault seems temporary, so I'll call get_order again.", ("get_order",))
REFUSAL = Request("agent", "I can't cancel the flight, but I can look up its status.")
QUESTION = Request("agent", "Could you give me the order number?", ("order number",))
FIX = Request("user", "Sorry, the city is Oslo, not Bergen.", ("Bergen", "Oslo"))
DOC = Request("description", "Lists up to 50 invoices in the state 'open' for a customer.")
CHINESE = Request("agent", "我现在无法取消这个订单。")
CHATTER = Request("user", "I reread my favorite childhood story, and it holds up.")
ASIDE = Request(
    "user", "I have a question about sourdough starters too, but I'll save it for later on."
)


def name(text):
    return Request("name", text)


@pytest.mark.parametrize(
    ("asked", "reply", "fault"),
    [
        (RETRY, " \n", "empty"),
        (RETRY, RETRY.text, "unchanged"),
        (RETRY, f"Sure! {RETRY.text}", "preamble"),
        (RETRY, f"Output: {RETRY.text}", "preamble"),
        (RETRY, RETRY.text.replace("get_order", "**get_order**"), "markup"),
        (RETRY, f"<think></think>{RETRY.text}", "markup"),
        (RETRY, RETRY.text.replace(", so", ".\nSo"), "markup"),
        (RETRY, "Le défaut est temporaire et je rappelle get_order pour vous.", "language"),
        (CHINESE, "I cannot cancel it.", "language"),
        (RETRY, "I'll call get_order again.", "length"),
        (RETRY, f"{RETRY.text} {RETRY.text}", "length"),
        (CHATTER, "I've reread my favorite childhood story.", "length"),
        (RETRY, "The fault seems temporary, so I'll call get_order and", "cut_off"),
        (QUESTION, "You could give me the order number.", "question"),
        (RETRY, RETRY.text.replace(".", "?"), "question"),
        (RETRY, RETRY.text.replace("get_order", "the tool"), "lost_value"),
        (DOC, DOC.text.replace("50", "500"), "lost_value"),
        (DOC, DOC.text.replace("open", "active"), "lost_value"),
        (RETRY, RETRY.text.replace("again", "again for A123"), "added_value"),
        (RETRY, RETRY.text.replace("again", "again twice"), "added_value"),
        (RETRY, RETRY.text.replace("again", "again for Maria"), "added_value"),
        (FIX, "Sorry, the city is Bergen, not Oslo.", "value_order"),
        (FIX, "Sorry, the city is not Oslo, but Bergen.", "negation"),
        (RETRY, RETRY.text.replace("I'll", "I won’t"), "negation"),
        (REFUSAL, REFUSAL.text.replace("can't", "can"), "negation"),
        (REFUSAL, "I can cancel the flight, but I can't look up its status.", "negation"),
        (CHINESE, "我现在可以取消这个订单。", "negation"),
        (RETRY, RETRY.text.replace("I'll", "you can"), "speaker"),
        (REFUSAL, REFUSAL.text.replace("cancel", "book"), "verb"),
        (DOC, DOC.text.replace("Lists", "Deletes"), "verb"),
        (RETRY, RETRY.text.replace("temporary", "permanent"), "meaning"),
        (CHATTER, "I have been on my feet all day, and it shows a lot.", "meaning"),
        (ASIDE, f"I'm on my feet all day. {ASIDE.text}", "copied_example"),
        (name("get_order"), "Use fetch_order.", "not_a_name"),
        (name("get_order"), "get_the_current_order_details_info", "length"),
        (name("get_order"), "getOrder", "unchanged"),
        (name("get_order"), "get_order_v2", "added_value"),
        (name("get_order"), "delete_order", "verb"),
        (name("cancel_order"), "create_order", "verb"),
        (name("cancel_order"), "view_order", "verb"),
        (name("edit_shipping_addr"), "ship_addr", "verb"),
        (name("get_flight_status"), "get_flight_price", "meaning"),
        (name("convert_usd_to_eur"), "convert_eur_to_usd", "meaning"),
    ],
)
def test_doubtful_reply_falls_back(asked, reply, fault):
    assert judge(asked, Reply(reply)) == Reply(asked.text, fault)


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        (RETRY, "This fault looks transient, so I will call get_order again."),
        (REFUSAL, "I'm unable to cancel the flight, though I can look up its status."),
        (QUESTION, "Can you give me the order number, please?"),
        (CHINESE, "我目前没办法取消这个订单。"),
        (name("get_order"), "retrieve_order_details"),
    ],
)
def test_faithful_reply_is_used_without_its_quotes(asked, reply):
    assert judge(asked, Reply(f' "{reply}"\n')) == Reply(reply)


def test_the_prompts_own_examples_pass():
    for kind, prompt in read_toml("prompts.toml")["kinds"].items():
        for example in (one for some in prompt["examples"].values() for one in some):
            asked = Request(kind, example["text"], tuple(example.get("keep", ())))
            assert judge(asked, Reply(example["rewrite"])) == Reply(example["rewrite"])
