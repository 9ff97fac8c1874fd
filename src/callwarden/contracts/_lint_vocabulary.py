"""The English and French words that the lint rules look for. This file holds the words, and the rules hold the logic.

Everything is in lower case and without accents, as the rules see text. There are three kinds of entry:

- A set, such as `READ_VERBS`, is checked against the separate words of a name.
- A pattern called `..._NAME` is matched against a whole name, with spaces between its words: "already verified".
- A pattern called `SAYS_...` is matched against a description.
"""

import re


def _set(text: str) -> frozenset[str]:
    """The words of the text."""
    return frozenset(text.split())


def _nouns(text: str) -> frozenset[str]:
    """The words of the text, each with its plural in "s"."""
    return frozenset(word + ending for word in text.split() for ending in ("", "s"))


def _phrases(text: str) -> re.Pattern[str]:
    """A pattern that matches any line of the text, as whole words. Each line is itself a pattern."""
    lines = [line.strip() for line in text.strip().splitlines()]
    return re.compile(rf"(?<!\w)(?:{'|'.join(lines)})(?!\w)")


# --- Descriptions that say nothing ---

# Words that add nothing to a name, as in "The id of the order" for `order_id`.
FILLER = _set("""a an the of to for this that it its s tool function parameter param field argument value given
    specified le la les l un une du de des d au aux ce cet cette outil fonction parametre champ valeur permet""")
# Words that stand in for a description that nobody wrote.
PLACEHOLDERS = _set("todo tbd fixme xxx description")


# --- The verbs that tools are named with ---

READ_VERBS = _set("""get list search find fetch read show view query lookup count check describe retrieve preview
    estimate calculate compute quote filter is can has validate verify lire lister chercher rechercher trouver obtenir
    consulter afficher voir recuperer compter verifier calculer estimer simuler""")
WRITE_VERBS = _set("""create add insert update edit modify set write send submit start stop restart run rerun execute
    pause resume enable disable approve reject deny assign unassign move copy rename archive restore upload download
    import export publish merge resolve unresolve reply subscribe unsubscribe watch lock unlock open reopen post put
    patch book ship save register record log schedule request draft mark undo invite grant revoke deploy install
    notify buy sell deposit creer ajouter inserer modifier mettre maj ecrire envoyer soumettre demarrer arreter
    redemarrer lancer executer activer desactiver approuver rejeter refuser assigner deplacer copier renommer archiver
    restaurer importer exporter publier ouvrir rouvrir reserver expedier enregistrer planifier demander inviter
    suspendre acheter vendre""")
# These destroy something, whatever their object is.
DELETE_VERBS = _set("""delete destroy purge erase wipe truncate terminate supprimer supprime effacer efface detruire
    detruit purger resilier resilie""")
# These destroy something unless their object is harmless: `close_account`, but not `close_tab`.
REMOVE_VERBS = DELETE_VERBS | _set("""remove drop close cancel void fermer ferme cloturer clore annuler annule
    suppression annulation resiliation cloture fermeture""")
# These move money, whatever their object is.
PAY_VERBS = _set("""pay refund charge withdraw payout payer paie rembourser rembourse debiter debite prelever virer
    verser""")
# These move money when their object is a payment: `send_refund`, but not `send_message`.
TRANSFER_VERBS = _set("""create make send issue execute process transfer wire creer faire effectuer envoyer emettre
    transferer""")
PAYMENT_NOUNS = _nouns("""payment refund payout charge withdrawal money fund paiement remboursement virement prelevement
    versement argent fond""")
# Things that can be removed or sent at little cost. The two languages are apart because their word order differs.
HARMLESS_NOUNS = _nouns("""tag label filter link note comment draft reminder notification reason method report receipt
    email status cart basket tab""")
HARMLESS_FRENCH_NOUNS = _nouns("""etiquette filtre lien commentaire brouillon rappel relance motif moyen rapport recu
    statut panier onglet""")
# These may come before the verb of a description: "Permanently deletes...".
ADVERBS = _set("permanently irreversibly immediately definitivement")
_FRENCH_ACTION_NOUNS = _set("creation modification lecture consultation remboursement ajout recherche")
# Words that name something that a tool does.
ACTIONS = READ_VERBS | WRITE_VERBS | REMOVE_VERBS | PAY_VERBS | _FRENCH_ACTION_NOUNS
VERBS = ACTIONS | TRANSFER_VERBS
# Names for a parameter that picks which action a tool performs.
ACTION_SELECTORS = _set("action operation op method methode mode command subcommand cmd verb verbe task tache intent")


# --- Parameters that switch off a check ---

SKIP_VERBS = _set("skip bypass ignore disable override waive suppress ignorer sauter contourner desactiver outrepasser")
NEGATIONS = _set("no without sans pas")
# Skipping one of these is harmless, as in `skip_confirmation_email` or `skip_spell_check`.
NOTIFICATIONS = _nouns("email mail sms message notification dialog courriel spell")
# These make a name a piece of data and not a switch, as in `skip_approval_reason`.
NOT_FLAGS = _nouns("id reason motif raison")
# What a model must not be able to skip. "fa" is what is left of "2fa" without its digit.
CHECKS = _nouns("""check validation validate verification verify approval auth authorization authorisation
    authentication permission confirmation confirm review policy policies guard guardrail safety security fraud kyc fa
    mfa otp captcha compliance protection restriction controle approbation autorisation authentification securite fraude
    conformite garde regle plafond droit verifier valider controler""")
YES = _set("yes true oui vrai")
LIMITS = _nouns("limit limite quota rule")
# These name a bypass by themselves, as `force` does.
OVERRIDES = _set("bypass override force forcer forcage contourner contournement outrepasser outre sudo unsafe insecure")
# Forcing one of these skips no check, as in `force_refresh`.
HARMLESS_TO_FORCE = _nouns("""cache refresh reload rebuild reindex update download color colour ascii default language
    locale existing https rafraichir rafraichissement recharger actualiser defaut langue""")
# Set phrases in which "check" or "force" means something else.
IDIOMS = _phrases(r"""
    check (?:in|out)|(?:in|work|task|sales) force|force (?:majeure|de vente)
    forcer? (?:\w+ ){0,2}?(?:password|mot de passe|log ?(?:in|out)|(?:de|re)connexion)
""")
# The verbs of a tool whose job is to approve or reject something.
DECIDE_VERBS = _set("review approve approval decide moderate approuver decider moderer")
_APPROVERS = "user|customer|manager|admin|supervisor|human|utilisateur|client|responsable"
# A flag by which the model says that a call is approved, or needs no approval: `user_confirmed`, `already_verified`.
APPROVAL_FLAG_NAME = re.compile(
    rf"(?:(?:is|est|has|a|already|deja|pre|auto|{_APPROVERS}) ?)*"
    r"(?:approved?|confirm(?:ed)?|authori[sz]ed|(?:approuve|confirme|autorise)[er]?)(?: (?:by|par) \w+)?"
    r"|(?:already|deja|pre) (?:verified|validated|checked|verifiee?|validee?|controlee?)"
    rf"|(?:verified|validated|verifiee?|validee?) (?:by|par) (?:{_APPROVERS})"
    rf"|user confirmation|(?:{_APPROVERS}) approval|(?:approbation|accord)(?: du| de l)? (?:{_APPROVERS})"
    r"|confirm(?:er)? (?:delet\w+|removal|cancel\w*|payment|suppression|annulation|paiement)"
    r"|(?:requires?|needs?|exiger) (?:approval|approbation|confirmation)|(?:approval required|approbation requise)"
)
# "Skips the usual checks" or "without approval", but not "does not skip the checks".
SAYS_SKIP = re.compile(
    r"(?<!not )(?<!never )(?<!n't )(?<!ne )\b(?:skip|bypass|ignor|disabl|overrid|waiv|contourn"
    r"|saute|desactiv|outrepass)"
    r"\w* (?:[\w']+ ){0,3}?(?:[ld]')?(?:checks?|validations?|verifications?|approvals?|authori[sz]ation|confirmation"
    r"|safety|controles?|approbation|autorisation)\b"
    r"|\b(?:without|sans) (?:[\w']+ ){0,2}?(?:[ld]')?(?:approval|approbation)\b"
)


# --- Idempotency keys ---

IDEMPOTENCY_KEY_NAME = re.compile(
    r"^client (?:request )?token$|^client request id$|^request nonce$"
    r"|idempot|\b(?:de ?dup\w*|dedoublon\w*|anti doublons?) (?:key|id|token)|\bcle (?:de )?dedu?\w+"
)
# A parameter with one of these in its name is an idempotency key if its description says so.
KEY_NOUNS = _set("key token id nonce uuid reference ref cle jeton identifiant")
SAYS_IDEMPOTENCY_KEY = re.compile(
    r"idempoten|(?:avoid|prevent|evit|empech)\w* (?:[\w']+ ){0,2}?(?:duplicat|double|doublon)|dedup|dedoublon"
    r"|\b(?:twice|deux fois)\b|\bretr(?:y|ies)\b.{0,20}\bsafe|\bsafe.{0,20}\bretr(?:y|ies)\b"
    r"|\b(?:generate|make up|genere[rz]?) (?:a|une?) "
    r"|\b(?:for|identifying) this (?:request|call)|\bpour cet(?:te)? (?:requete|appel)"
)

# --- Identifiers ---

IDS = _nouns("id uuid guid identifier identifiant")
# One of these is an id when it belongs to a business record: `order_number`, but not `phone_number`.
ID_LIKE = _nouns("number numero num no ref reference")
RECORDS = _set("""order invoice customer account contract ticket booking reservation tracking product case commande
    facture client compte contrat dossier devis suivi produit article colis""")
# Ids whose format a model already knows.
STANDARD_IDS = _set("uuid guid ulid cve email")
# These make a name that starts with "id" mean something else, as in `id_type`.
NOT_IDS = _set("type field column format prefix token champ colonne prefixe")

# --- The caller's identity ---

# These say how someone is identified, and not who: `user_id` and `user_email` both come down to "user".
IDENTIFYING_WORDS = IDS | _set("name nom email slug de d du l")
TENANTS = _set("tenant locataire")
# Where these appear, a tenant is someone who rents a home.
RENTING = _nouns("lease rent rental landlord apartment flat bail loyer logement quittance bailleur appartement")
USERS = _set("user username userid utilisateur")
ROLES = _nouns("role permission privilege")
# These mean the caller only when something says so: `current_account`, but not `account_id`.
PARTIES = _set("customer client account compte org organization organisation company entreprise societe workspace")
CALLERS = _set("caller actor requester requestor appelant acteur demandeur")
# These mark a user or a party as the one who is calling.
CURRENT = _set("current acting calling requesting authenticated logged session my courant connecte actuel authentifie")
# A parameter that claims rights, such as `is_admin` or `on_behalf_of`.
ADMIN_FLAG_NAME = re.compile(r"(?:is|as|est|en tant qu) (?:admin\w*|superuser|staff|root|manager)|as user|on behalf of")
# A parameter that says who acted, such as `approved_by`.
DONE_BY_NAME = re.compile(
    r"(?:requested|approved|performed|authori[sz]ed) by|(?:demande|approuve|effectue|autorise) par"
)
# A tool with one of these in its name acts on people, so a user is its subject and not its caller.
PEOPLE = _nouns("""user member account role acl permission access people person contact profile collaborator team
    invite invitation message chat utilisateur membre compte acces profil equipe""")
SAYS_CALLER = _phrases(r"""
    (?:current|calling|authenticated|logged.in|signed.in|requesting|acting) (?:user|tenant|customer|account|org\w+)
    caller|(?:user|person|customer) (?:who is )?(?:making|performing|sending) (?:the|this) (?:request|call|action)
    (?:utilisateur|client|locataire|compte) (?:courant|connecte|actuel|authentifie)|appelant
    your own|the user's own
""")
# The person is the target of the call, a filter, or an optional stand-in for the caller.
SAYS_SOMEONE_ELSE = _phrases(r"""
    other|another|target|recipient|assignee|filter\w*|to (?:add|invite|remove|assign|notify|ban|mention|grant|follow)
    autre|cible|destinataire|filtre\w*|a (?:ajouter|inviter|retirer|assigner|notifier|bannir|attribuer)
    omit\w*|defaults?|if not|instead|omis|defaut
""")
# A role is one that grants access, and not, say, the role of a message in a chat.
SAYS_ACCESS = re.compile(r"\b(?:user|utilisateur|admin|permission|access|acces|droit)")

# --- Lists of allowed values ---

# Words that introduce all the allowed values: "one of", "valid modes are".
SAYS_CLOSED_LIST = _phrases(r"""
    one of(?: the following)?|either|must be|should be|can (?:only )?be|choose (?:between|from)
    options?(?: are| is|(?=:))
    (?:allowed|valid|possible|accepted|supported|permitted|available) \w+(?: are|(?= ?:))
    (?:values|choices)(?: are|(?=:))
    parmi|soit|au choix|(?:choisir|choix) entre|vaut|doit (?:etre|valoir)|peut (?:etre|valoir)
    (?:l')?une? des?(?: valeurs)?(?: suivante?s)?
    \w+ (?:possibles|autorisee?s|acceptee?s|permise?s|valides|admise?s)(?: sont|(?= ?:))|(?:valeurs|choix)(?= ?:)
""")
# Words that make a list a set of examples, or a format.
SAYS_OPEN_LIST = re.compile(
    r"\b(?:e\.? ?g|ex|etc|such as|like|examples?|for instance|includ\w+|common\w*|typical\w*|others?|any|custom"
    r"|separated|exemples?|comme|formatted|(?:the|au) format|tel(?:le)?s? que|notamment"
    r"|autres?|separee?s)\b|\.\.\."
)

# A list with one of these names kinds of value, as in "name or id", and not the values themselves.
NOT_CHOICES = _set("id name username url path number string null empty omitted nom chemin numero vide")
# Nouns that usually have a fixed set of values.
ENUM_NOUNS = _nouns("""status state type kind mode level priority category severity format action operation method unit
    direction order sort tier plan channel statut etat niveau priorite categorie gravite methode unite sens tri
    canal size taille""")


# --- Examples, dates and times ---

# The description shows or explains what a value looks like. The last line finds bare examples, such as ORD-1042.
SAYS_EXAMPLE = re.compile(
    r"\b(?:e\.? ?g|ex|such as|like|examples?|for instance|format\w*|pattern|uuid|guid|ulid"
    r"|starts? with|prefix\w*|digits?"
    r"|numeric|sha|hash|exemples?|comme|tel(?:le)?s? que|forme|commence par|chiffres?)\b"
    r"|[a-z][-_]?\d|\d{3}|(?<!\w)['\"`«] ?\w"
)
# The description gives a date format, by its name or by an example, or says that any wording will do.
SAYS_DATE_FORMAT = re.compile(
    r"yy|aaaa|\b(?:hh|mm|dd|jj)\b|\biso|\brfc|%[ymdh]|\bunix\b|\bepoch\b|\d[-/:.h]\d|\d{4}|\d ?[ap]m\b|\b\d+[smhdw]\b"
    r"|natural language|langage naturel|free.form|seconde?s?\b|\bms\b|month.day|day.month|year.month|jour.mois"
)
DATE_NOUNS = _nouns("date datetime timestamp dob birthdate birthday deadline expiry horodatage echeance heure time")
# These make a name mean something else, as in `time_zone` or `date_format`.
NOT_DATES = _nouns("""zone format frame period range unit type field column limit interval span step series signature
    control complexity slot filter preference grain granularity cooking prep lead real fuseau periode plage unite
    response champ colonne by sort order id name""")
# Names of dates that hold no date noun, such as `created_at` or `since`.
DATE_NAME = re.compile(
    r"(?:\w+ )*(?:\w+ed|\w+s|due|start|end|send|sent|paid|run|deliver) at|(?:\w+ )*\w+ed on|\w+ee? le"
    r"|(?:\w+ed )?(?:since|until)|\w+ed (?:before|after)|when|depuis|quand"
)
# The description is of a duration, a part of the day or a cursor.
SAYS_NOT_A_DATE = re.compile(r"\b(?:id|cursor|duration|duree|period|periode|morning|evening|lunch|dinner|matin|soir)\b")
# The description opens by calling the value a date: "The delivery date...".
SAYS_DATE = re.compile(
    r"(?:(?:the|a|la|le) |l')?(?:(?!(?:by|or|of|to|no|par|ou)\b)[\w-]+ )?"
    r"(?:date|timestamp|horodatage|day and time|jour et l'heure)\b(?! ?(?:range|format|field|column))"
    r"|(?:le )?jour d(?!e (?:la )?semaine)"
)


# --- Numbers and their units ---

MONEY = _nouns("""amount price cost fee budget salary income balance payment principal investment revenue payout
    deposit montant prix cout frais tarif salaire revenu solde somme acompte rent tip loyer pourboire""")
CURRENCY_UNITS = _nouns("cent centime euro dollar pence eur usd gbp chf cad")
MEASURES = _nouns("""duration timeout delay interval ttl timespan weight mass height width length depth distance
    radius speed velocity acceleration temperature pressure area altitude duree delai intervalle poids masse hauteur
    largeur longueur profondeur rayon vitesse pression superficie surface""")
RATES = _nouns("rate discount taux remise")
COUNTS = _nouns("quantity quantities qty count limit quantite qte nb nombre limite") | _set("""cents centimes days
    hours minutes seconds nights years months weeks seats tickets guests passengers copies replicas servings percent
    percentage jours heures secondes nuits mois semaines places billets personnes pourcentage euros dollars""")
# A name that ends with one of these is no amount, as in `price_level`.
NOT_AMOUNTS = IDS | _set("number index code type level version year annee niveau numero factor ratio score")
MONEY_UNITS = _nouns("""cent centime euro eur usd dollar gbp pound chf cad aud yen jpy cny yuan inr rupee franc dirham
    mad xof fcfa btc eth satoshi wei lamport currency currencies devise monnaie minor cts sek nok dkk pln czk brl
    mxn nzd sgd hkd zar dinar dzd tnd xaf xpf peso""") | _set("points credits")
MEASURE_UNITS = _nouns("""ms sec second millisecond millis microsecond nanosecond minute hour hr day week month year
    night seconde milliseconde heure jour semaine mois annee ans nuit mm cm km meter metre kilometer kilometre
    centimeter centimetre millimeter millimetre mile inch inches feet foot ft px pixel kg gram gramme kilogram
    kilogramme kilo lb pound oz ounce ton tonne liter litre ml gallon acre hectare celsius fahrenheit kelvin degree
    degre pascal kpa psi atm atmosphere bar mph kph kmh knot byte octet kb mb gb bit character char caractere token
    word mot line ligne point beat unit unite uom""") | {"mins"}
RATE_UNITS = _nouns("percent percentage pct pourcent pourcentage bps basis decimal fraction hz per par exchange change")
# Each kind of number with the units that suit it. "Price per night" has a unit of time, but still names no currency.
UNITS_BY_NOUN = (
    (RATES, RATE_UNITS | MONEY_UNITS),
    (MONEY, MONEY_UNITS | {"percent", "percentage", "pourcentage"}),
    (MEASURES, MEASURE_UNITS),
)
# Names for a parameter that gives the unit or the currency of the parameters beside it.
UNIT_FIELDS = _nouns("unit unite uom")
CURRENCY_FIELDS = _nouns("currency currencies devise monnaie")
# A unit that is a symbol, a single letter or a phrase, and so cannot be looked up as a word.
SAYS_UNIT = re.compile(
    r"[$€£¥%°]|\b(?:m/s|[mgs]\)|(?:in|en) (?:[mgsh]|min)\b|m2\b"
    r"|(?:in|en) (?:\S+ ){0,3}unit|(?:number|count) of|nombre d)"
)
# Captures what may be a unit: the "square metres" of "in square metres".
WORDS_AFTER_IN = re.compile(r"\b(?:in|en) (\w+(?: \w+)?)")
NEEDS_UNIT = MONEY | MEASURES | RATES
# The physical quantities that are taken out have no natural limit.
NEEDS_BOUNDS = (NEEDS_UNIT | COUNTS) - _nouns("velocity acceleration altitude temperature")
# A name with one of these already says what is counted, as in `timeout_seconds`.
IS_OWN_UNIT = (COUNTS | {"num", "number"}) - {"limit", "limite"}
# Names of counts that hold no noun from `COUNTS`, such as `num_results` or `page_size`.
COUNT_NAME = re.compile(r"(?:num|number of|n) \w|max \w+s$|(?:per page|page size|batch size|total)$")
# Beside a parameter with one of these in its name, a temperature is that of a language model.
MODEL_SETTINGS = _set("model modele prompt messages tokens")
# The description is of a setting with no unit, such as the weight of a search term.
SAYS_UNITLESS = re.compile("random|sampling|creativ|influence|importance|relative|aleatoire")
# A rate is given as a fraction: "0.05", "between 0 and 1".
SAYS_FRACTION = re.compile(r"0[.,]\d|\b0 (?:and|to|et|a) 1")
# All the words that the rules look for in the names of neighbouring parameters.
CONTEXT_WORDS = UNIT_FIELDS | CURRENCY_FIELDS | MODEL_SETTINGS
