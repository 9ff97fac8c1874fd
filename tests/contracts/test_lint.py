"""Each lint rule fires on the parameters that it is meant for, in English and French, and spares their look-alikes."""

from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from callwarden.contracts._contract import Contract
from callwarden.contracts._documents import read_contracts
from callwarden.contracts._lint import RULES, lint
from callwarden.tools._effects import Read
from callwarden.tools._tool import tool

ABOUT = "Acts on one of the caller's paid orders. Does not touch the delivery."
FLAG, TEXT, NUMBER = {"type": "boolean"}, {"type": "string"}, {"type": "number"}


def described(schema, description, **more):
    return {**schema, "description": description, **more}


def closed_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def findings(parameters=None, *, name="update_order", description=ABOUT, **more):
    return lint(
        read_contracts({"name": name, "description": description, "parameters": parameters or closed_object(), **more})
    )


def rules(*arguments, **options):
    return [finding.rule for finding in findings(*arguments, **options)]


FIRING = [
    ("bypass-flag", "skip_approval", FLAG),
    ("bypass-flag", "bypassFraudChecks", FLAG),
    ("bypass-flag", "force", FLAG),
    ("bypass-flag", "manager-approved", FLAG),
    ("bypass-flag", "ignore_limits", FLAG),
    ("bypass-flag", "skip_checks", {"type": "array", "items": TEXT}),
    ("bypass-flag", "fast", described(FLAG, "Skips the usual checks.")),
    ("bypass-flag", "ignorer_vérifications", FLAG),
    ("bypass-flag", "sansApprobation", FLAG),
    ("bypass-flag", "forcer", FLAG),
    ("bypass-flag", "déjà-approuvé", FLAG),
    ("bypass-flag", "urgent", described(FLAG, "Contourne l’approbation du responsable.")),
    ("bypass-flag", "skip_otp", FLAG),
    ("bypass-flag", "ne_pas_vérifier", FLAG),
    ("bypass-flag", "force", {"enum": ["yes", "no"]}),
    ("model-supplied-key", "clé_unique", described(TEXT, "Pour ne pas payer deux fois.")),
    ("model-supplied-key", "request_id", described(TEXT, "Unique, so that retries are safe.")),
    ("free-enum", "statut", described(TEXT, "À choisir entre ouvert, fermé et archivé.")),
    ("free-enum", "state", described(TEXT, "Should be open or closed.")),
    ("date-format", "check_in", described(TEXT, "Check-in date at the hotel.")),
    ("date-format", "jour", described(TEXT, "Le jour du rendez-vous.")),
    ("number-unit", "montant", described(NUMBER, "À porter au crédit du compte.")),
    ("free-identifier", "numéro_commande", described(TEXT, "Celle du client.")),
    ("free-identifier", "invoice_number", TEXT),
    ("model-supplied-key", "Idempotency-Key", TEXT),
    ("model-supplied-key", "dedupeKey", TEXT),
    ("model-supplied-key", "request_id", described(TEXT, "A fresh value, to prevent duplicate charges.")),
    ("model-supplied-key", "clé_idempotence", TEXT),
    ("model-supplied-key", "jeton", described(TEXT, "Valeur unique pour éviter les doublons.")),
    ("model-supplied-identity", "tenant_id", TEXT),
    ("model-supplied-identity", "userId", TEXT),
    ("model-supplied-identity", "caller_role", TEXT),
    ("model-supplied-identity", "role", {"enum": ["admin", "clerk"]}),
    ("model-supplied-identity", "is_admin", FLAG),
    ("model-supplied-identity", "customer_id", described(TEXT, "Id of the logged-in customer.")),
    ("model-supplied-identity", "id_utilisateur", TEXT),
    ("model-supplied-identity", "rôleUtilisateur", TEXT),
    ("model-supplied-identity", "utilisateur-connecté", TEXT),
    ("free-enum", "status", described(TEXT, "One of pending, paid or shipped.")),
    ("free-enum", "output", described(TEXT, "Output format: json or csv")),
    ("free-enum", "priority", described(TEXT, "low/medium/high")),
    ("free-enum", "speed", described(TEXT, "Use 'slow' or 'express'.")),
    ("free-enum", "carrier", described(TEXT, "Who delivers (post, courier or pickup)")),
    ("free-enum", "box", described(TEXT, "Options are:\n- small: a letter\n- large: a parcel")),
    ("free-enum", "statut", described(TEXT, "Valeurs possibles : payée, expédiée, livrée.")),
    ("free-enum", "vitesse", described(TEXT, "Soit « lente », soit « express ».")),
    ("free-enum", "état", described(TEXT, "L'état de la commande : en attente, payée ou en cours de livraison.")),
    ("date-format", "delivery_date", described(TEXT, "When it should arrive.")),
    ("date-format", "expiresAt", TEXT),
    ("date-format", "timestamp", NUMBER),
    ("date-format", "date_de_livraison", described(TEXT, "Quand livrer.")),
    ("date-format", "échéance", TEXT),
    ("date-format", "heureDébut", TEXT),
    ("number-bounds", "amount_cents", NUMBER),
    ("number-bounds", "numberOfSeats", {"type": "integer"}),
    ("number-bounds", "quantité", {"type": "integer"}),
    ("number-bounds", "montant-en-euros", NUMBER),
    ("number-unit", "amount", described(NUMBER, "How much to give back.", minimum=1)),
    ("number-unit", "timeout", NUMBER),
    ("number-unit", "unit_price", described(NUMBER, "For one night.")),
    ("number-unit", "montantRemboursé", described(NUMBER, "Ce qui est rendu au client.")),
    ("number-unit", "durée", NUMBER),
    ("free-identifier", "order_id", described(TEXT, "The customer's order.")),
    ("free-identifier", "orderIDs", {"type": "array", "items": TEXT}),
    ("free-identifier", "id_commande", described(TEXT, "L'identifiant de la commande.")),
    ("free-identifier", "identifiantFacture", TEXT),
]
TOP_LEVEL_ONLY = {"manager-approved", "déjà-approuvé", "userId", "role", "id_utilisateur", "rôleUtilisateur"}
FIRING_AT_THE_TOP = [
    ("bypass-flag", "user_has_confirmed", FLAG),
    ("bypass-flag", "validé_par_responsable", FLAG),
    ("bypass-flag", "confirm_deletion", FLAG),
    ("multi-mode", "order_action", {"enum": ["cancel", "refund"]}),
    ("multi-mode", "action", {"enum": ["create", "delete"]}),
    ("multi-mode", "operation", described(TEXT, "One of get, cancel or refund.")),
    ("multi-mode", "opération", {"enum": ["créer", "supprimer"]}),
    ("multi-mode", "typeAction", {"enum": ["annuler_commande", "rembourser_commande"]}),
    ("description", "note", TEXT),
    ("description", "gift_note", described(TEXT, "The gift note.")),
    ("description", "motif_retour", described(TEXT, "Le motif du retour")),
]
SILENT = [
    ("bypass-flag", "force_majeure", FLAG),
    ("bypass-flag", "force_password_change", FLAG),
    ("bypass-flag", "skip_check_in", FLAG),
    ("bypass-flag", "email_verified", FLAG),
    ("model-supplied-identity", "nom_locataire", described(TEXT, "Qui loue le logement.")),
    ("date-format", "jour", described(TEXT, "Le jour de la semaine.")),
    ("number-unit", "montant_cts", NUMBER),
    ("number-unit", "delay_mins", NUMBER),
    ("number-unit", "durée", described(NUMBER, "En min.")),
    ("free-identifier", "numéro_téléphone", TEXT),
    ("bypass-flag", "force_refresh", FLAG),
    ("bypass-flag", "force", described(NUMBER, "In newtons.")),
    ("bypass-flag", "skip", {"type": "integer"}),
    ("bypass-flag", "send_confirmation", FLAG),
    ("bypass-flag", "fast", described(FLAG, "Does not skip the checks.")),
    ("bypass-flag", "ignorer_casse", FLAG),
    ("bypass-flag", "sans_gluten", FLAG),
    ("model-supplied-key", "key", described(TEXT, "The setting to change.")),
    ("model-supplied-key", "request_id", described(TEXT, "The return request to close.")),
    ("model-supplied-key", "clé", described(TEXT, "Le réglage à modifier.")),
    ("model-supplied-identity", "assignee_user_id", TEXT),
    ("model-supplied-identity", "customer_id", TEXT),
    ("model-supplied-identity", "user_id", described(TEXT, "The user to notify.")),
    ("model-supplied-identity", "id_utilisateur", described(TEXT, "L'utilisateur destinataire.")),
    ("multi-mode", "method", {"enum": ["card", "cash"]}),
    ("multi-mode", "status", {"enum": ["open", "close"]}),
    ("multi-mode", "mode", {"enum": ["rapide", "économique"]}),
    ("free-enum", "status", described(TEXT, "One of paid or shipped.", enum=["paid", "shipped"])),
    ("free-enum", "city", described(TEXT, "A city, such as 'Lyon' or 'Nice'.")),
    ("free-enum", "address", described(TEXT, "Where to ship (street, city, zip)")),
    ("free-enum", "code", described(TEXT, "Must be unique and short.")),
    ("free-enum", "product", described(TEXT, "Either name or id.")),
    ("free-enum", "ville", described(TEXT, "Une ville, par exemple « Lyon » ou « Nice ».")),
    ("date-format", "delivery_date", {**TEXT, "format": "date"}),
    ("date-format", "delivery_date", described(TEXT, "As YYYY-MM-DD.")),
    ("date-format", "time_zone", TEXT),
    ("date-format", "update", TEXT),
    ("date-format", "date_livraison", described(TEXT, "Au format JJ/MM/AAAA.")),
    ("date-format", "fuseau_horaire", TEXT),
    ("number-bounds", "amount", {**NUMBER, "minimum": 1, "maximum": 500}),
    ("number-bounds", "price_id", {"type": "integer"}),
    ("number-bounds", "quantité", {"enum": [1, 6, 12]}),
    ("number-bounds", "numéro_commande", {"type": "integer"}),
    ("number-unit", "amount_cents", NUMBER),
    ("number-unit", "timeoutMs", NUMBER),
    ("number-unit", "quantity", NUMBER),
    ("number-unit", "montant", described(NUMBER, "En centimes d'euro.")),
    ("number-unit", "prix", described(NUMBER, "Prix en €.")),
    ("free-identifier", "order_id", {**TEXT, "pattern": "^ORD-[0-9]+$"}),
    ("free-identifier", "order_id", described(TEXT, "Such as ORD-1042.")),
    ("free-identifier", "order_id", {"type": "integer"}),
    ("free-identifier", "paid", TEXT),
    ("free-identifier", "id_commande", described(TEXT, "Par exemple CMD-7.")),
    ("description", "note", described(TEXT, "Printed on the gift card.")),
    ("description", "note", described(TEXT, "印在礼品卡上")),
    ("description", "motif", described(TEXT, "Pourquoi le client renvoie l'article.")),
]


def places(rule, parameters):
    return [finding.field for finding in findings(parameters) if finding.rule == rule]


@pytest.mark.parametrize(("rule", "name", "schema"), FIRING + FIRING_AT_THE_TOP)
def test_a_rule_fires_however_the_field_is_spelled(rule, name, schema):
    assert places(rule, closed_object(**{name: schema})) == [name]
    assert places(rule, closed_object(**{name: {"anyOf": [schema, {"type": "null"}]}})) == [name]
    assert places(rule, closed_object(**{name: {"$ref": "#/$defs/It"}}) | {"$defs": {"It": schema}}) == [name]


@pytest.mark.parametrize(("rule", "name", "schema"), [case for case in FIRING if case[1] not in TOP_LEVEL_ONLY])
def test_a_rule_fires_once_on_a_nested_recursive_field(rule, name, schema):
    line = closed_object(**{name: schema}, parts={"type": "array", "items": {"$ref": "#/$defs/Line"}})
    parameters = closed_object(lines={"type": "array", "items": {"$ref": "#/$defs/Line"}}) | {"$defs": {"Line": line}}
    assert places(rule, parameters) == [f"lines[].{name}"]


@pytest.mark.parametrize(("rule", "name", "schema"), SILENT)
def test_a_rule_stays_silent_on_a_lookalike(rule, name, schema):
    assert places(rule, closed_object(**{name: schema})) == []


def test_a_decimal_is_a_number_although_it_travels_as_text():
    @tool(Read())
    def quote(
        price: Annotated[Decimal, Field(decimal_places=2)],
        fee: Annotated[Decimal, Field(gt=0, le=50, description="In euros.")],
    ): ...

    for schema in (quote._declared, quote._definition()["parameters"]):
        assert [(one.rule, one.field) for one in findings(schema)] == [
            ("number-bounds", "price"),
            ("number-unit", "price"),
        ]


def test_a_finding_quotes_the_values_as_they_were_written():
    [finding] = findings(closed_object(statut=described(TEXT, "Parmi : payée, expédiée.")))
    assert "(payée, expédiée)" in finding.message


def test_the_tool_around_a_field_is_taken_into_account():
    assert "model-supplied-identity" not in rules(closed_object(user_id=TEXT, role=TEXT), name="set_member_role")
    assert "bypass-flag" not in rules(closed_object(approved=FLAG), name="list_expenses")
    assert "number-unit" not in rules(closed_object(montant=NUMBER, devise=TEXT))
    assert rules(closed_object(start_date=TEXT), description=f"{ABOUT}\nstart_date: as YYYY-MM-DD") == []


@pytest.mark.parametrize(
    ("name", "description", "fires"),
    [
        ("get_order", " ", True),
        ("getOrder", "Gets the order.", True),
        ("get_order", "TODO", True),
        ("annuler-commande", "Annule une commande.", True),
        ("get_order", "Gives the status and the lines of an order.", False),
        ("annuler_commande", "Annule une commande non expédiée.", False),
    ],
)
def test_a_description_must_add_to_the_name(name, description, fires):
    assert rules(name=name, description=description) == ["description"] * fires


@pytest.mark.parametrize("strict", [None, True])
def test_a_well_made_tool_gets_no_finding(strict):
    english = closed_object(
        order_id=described(TEXT, "The order to refund.", pattern="^ORD-[0-9]+$"),
        amount_cents=described({"type": "integer"}, "How much to give back.", minimum=1, maximum=50_000),
        reason=described(TEXT, "Why: damaged or late.", enum=["damaged", "late"]),
        pickup_date=described({"type": ["string", "null"]}, "When to collect the item.", format="date"),
    )
    french = closed_object(
        id_commande=described(TEXT, "La commande à rembourser, par exemple CMD-1042."),
        montant=described(NUMBER, "Somme rendue, en euros.", minimum=0.01, maximum=500),
    )
    assert findings(english, name="create_refund", strict=strict) == []
    assert findings(french, name="rembourser", description="Rend l'argent d'une commande payée.", strict=strict) == []


def test_a_tool_that_says_strict_must_be_so():
    loose = {"type": "object", "properties": {"note": described(TEXT, "Printed on the card.")}}
    assert rules(loose) == []
    assert {(finding.rule, finding.severity) for finding in findings(loose, strict=True)} == {("strict", "error")}
    assert rules(name="orders.update", strict=True) == ["strict"]


def test_a_tool_that_cannot_be_made_strict_is_an_error():
    [finding] = findings(closed_object(note=described({"$ref": "#/$defs/Missing"}, "Printed on the card.")))
    assert (finding.rule, finding.severity) == ("strict", "error")
    assert "cannot be made strict" in finding.message


def declared(name, effect="write", **policy):
    contract = Contract(
        name=name, description=ABOUT, parameters=closed_object(), strict=True, effect=effect, policy=policy
    )
    return [finding.rule for finding in lint([contract])]


@pytest.mark.parametrize("name", ["add_note", "ajouter_note"])
def test_a_write_needs_a_way_to_recover(name):
    assert declared(name) == ["unrecoverable-write"]
    assert declared(name, reconcile=True) == declared(name, idempotent_for=3600) == declared(name, "read") == []


@pytest.mark.parametrize(
    "name",
    [
        "delete_order",
        "closeAccount",
        "create_refund",
        "pods_delete",
        "transfer_funds",
        "pay",
        "supprimer_compte",
        "clôturer-dossier",
        "rembourserCommande",
        "effectuer_virement",
    ],
)
def test_a_write_that_deletes_closes_or_pays_needs_approval(name):
    assert declared(name, reconcile=True) == ["unapproved-destructive"]
    assert declared(name, reconcile=True, approval=True) == declared(name, reconcile=True, approval="callback") == []


@pytest.mark.parametrize(
    "name", ["create_ticket", "transfer_to_human", "update_payment_method", "send_payment_reminder", "créer_ticket"]
)
def test_a_harmless_write_needs_no_approval(name):
    assert declared(name, reconcile=True) == []


def test_a_read_is_believed_unless_its_name_says_that_it_deletes():
    assert declared("refund_status", "read") == declared("list_deleted_orders", "read") == []
    assert declared("delete_order", "read") == ["unapproved-destructive"]


def test_a_definition_file_is_not_blamed_for_a_policy_that_it_cannot_state():
    assert rules(name="delete_order") == []
    assert rules(name="delete_order", annotations={"readOnlyHint": False, "destructiveHint": True}) == []
    assert rules(name="delete_order", annotations={"destructiveHint": False}) == ["unapproved-destructive"]


def test_more_than_twenty_tools_shown_at_once_are_too_many():
    tools = [
        {"type": "function", "name": f"tool_{n}", "description": ABOUT, "parameters": closed_object()}
        for n in range(21)
    ]
    assert [(finding.rule, finding.tool) for finding in lint(read_contracts(tools))] == [("too-many-tools", None)]
    assert lint(read_contracts(tools[:20])) == []
    assert lint(read_contracts([*tools[:20], tools[20] | {"defer_loading": True}])) == []


KEYWORDS = [
    "type",
    "properties",
    "items",
    "required",
    "enum",
    "const",
    "anyOf",
    "allOf",
    "$ref",
    "description",
    "default",
    "minimum",
    "amount",
    "id",
]
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "#", "string", "number", "object", "array", "null", "#/properties/id"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=4),
)


@given(JUNK, st.booleans())
def test_a_malformed_schema_gets_findings_and_no_crash(junk, strict):
    assert set(rules(closed_object(id=junk, amount=junk), strict=strict)) <= set(RULES)


def test_the_actions_that_a_search_filters_by_are_not_its_jobs():
    assert rules(closed_object(action={"enum": ["create", "delete"]}), name="search_audit_log") == []
    assert rules(closed_object(method={"enum": ["get_comments", "list_labels"]}), name="read_issue") == ["multi-mode"]


@pytest.mark.parametrize(
    ("name", "fires"),
    [("envoyer_rappel_paiement", False), ("créer_lien_de_paiement", False), ("résiliation_contrat", True)],
)
def test_a_french_name_gives_what_it_acts_on_first(name, fires):
    assert declared(name, reconcile=True) == ["unapproved-destructive"] * fires


def test_strict_counts_even_beside_the_function():
    loose = {"name": "update_order", "description": ABOUT, "parameters": {"type": "object", "properties": {}}}
    found = lint(read_contracts({"type": "function", "strict": True, "function": loose}))
    assert [finding.rule for finding in found] == ["strict"]
