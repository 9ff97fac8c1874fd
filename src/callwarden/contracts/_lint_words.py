"""The English and French that the lint rules know, in lower case and without accents."""

import re
import unicodedata
from functools import lru_cache

_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_a-zA-Z]+")


def unaccented(text: str) -> str:
    return text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).replace("’", "'")


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """The words of a sentence, or of a snake, camel or kebab name."""
    return tuple(word.lower() for word in _WORD.findall(unaccented(text)))


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _nouns(text: str) -> frozenset[str]:
    return frozenset(word + ending for word in text.split() for ending in ("", "s"))


def _phrases(text: str) -> re.Pattern[str]:
    """Any of the lines' `|`-separated patterns, as whole words."""
    return re.compile(rf"(?<!\w)(?:{'|'.join(line.strip() for line in text.strip().splitlines())})(?!\w)")


FILLER = _set("""a an the of to for this that it its s tool function parameter param field argument value given
    specified le la les l un une du de des d au aux ce cet cette outil fonction parametre champ valeur permet""")
PLACEHOLDERS = _set("todo tbd fixme xxx description")

# Verbs, as tools are named.
READS = _set("""get list search find fetch read show view query lookup count check describe retrieve preview estimate
    calculate compute quote filter is can has validate verify lire lister chercher rechercher trouver obtenir
    consulter afficher voir recuperer compter verifier calculer estimer simuler""")
CHANGES = _set("""create add insert update edit modify set write send submit start stop restart run rerun execute
    pause resume enable disable approve reject deny assign unassign move copy rename archive restore upload download
    import export publish merge resolve unresolve reply subscribe unsubscribe watch lock unlock open reopen post put
    patch book ship save register record log schedule request draft mark undo invite grant revoke deploy install
    notify buy sell deposit creer ajouter inserer modifier mettre maj ecrire envoyer soumettre demarrer arreter
    redemarrer lancer executer activer desactiver approuver rejeter refuser assigner deplacer copier renommer archiver
    restaurer importer exporter publier ouvrir rouvrir reserver expedier enregistrer planifier demander inviter
    suspendre acheter vendre""")
DELETES = _set("""delete destroy purge erase wipe truncate terminate supprimer supprime effacer efface detruire
    detruit purger resilier resilie""")
ENDS = DELETES | _set("""remove drop close cancel void fermer ferme cloturer clore annuler annule suppression annulation
    resiliation cloture fermeture""")
PAYS = _set("pay refund charge withdraw payout payer paie rembourser rembourse debiter debite prelever virer verser")
MOVES = _set("create make send issue execute process transfer wire creer faire effectuer envoyer emettre transferer")
PAYMENTS = _nouns("""payment refund payout charge withdrawal money fund paiement remboursement virement prelevement
    versement argent fond""")
HARMLESS = _nouns("""tag label filter link note comment draft reminder notification reason method report receipt email
    status cart basket tab""")
HARMLESS_IN_FRENCH = _nouns("""etiquette filtre lien commentaire brouillon rappel relance motif moyen rapport recu
    statut panier onglet""")
ADVERBS = _set("permanently irreversibly immediately definitivement")
JOBS = READS | CHANGES | ENDS | PAYS | _set("creation modification lecture consultation remboursement ajout recherche")
SWITCHES = _set("action operation op method methode mode command subcommand cmd verb verbe task tache intent")

# Skipping checks.
SKIPS = _set("skip bypass ignore disable override waive suppress ignorer sauter contourner desactiver outrepasser")
LACKS = _set("no without sans pas")
MESSAGES = _nouns("email mail sms message notification dialog courriel spell")
NOT_FLAGS = _nouns("id reason motif raison")
GUARDS = _nouns("""check validation validate verification verify approval auth authorization authorisation
    authentication permission confirmation confirm review policy policies guard guardrail safety security fraud kyc fa
    mfa otp captcha compliance protection restriction controle approbation autorisation authentification securite fraude
    conformite garde regle plafond droit verifier valider controler""")
YES = _set("yes true oui vrai")
LIMITS = _nouns("limit limite quota rule")
OVERRIDES = _set("bypass override force forcer forcage contourner contournement outrepasser outre sudo unsafe insecure")
CACHES = _nouns("""cache refresh reload rebuild reindex update download color colour ascii default language locale
    existing https rafraichir rafraichissement recharger actualiser defaut langue""")
# Set phrases in which a word of skipping or forcing means something else.
IDIOMS = _phrases(r"""
    check (?:in|out)|(?:in|work|task|sales) force|force (?:majeure|de vente)
    forcer? (?:\w+ ){0,2}?(?:password|mot de passe|log ?(?:in|out)|(?:de|re)connexion)
""")
DECIDES = _set("review approve approval decide moderate approuver decider moderer")
_GRANTERS = "user|customer|manager|admin|supervisor|human|utilisateur|client|responsable"
SELF_GRANTED = re.compile(
    rf"(?:(?:is|est|has|a|already|deja|pre|auto|{_GRANTERS}) ?)*"
    r"(?:approved?|confirm(?:ed)?|authori[sz]ed|(?:approuve|confirme|autorise)[er]?)(?: (?:by|par) \w+)?"
    r"|(?:already|deja|pre) (?:verified|validated|checked|verifiee?|validee?|controlee?)"
    rf"|(?:verified|validated|verifiee?|validee?) (?:by|par) (?:{_GRANTERS})"
    rf"|user confirmation|(?:{_GRANTERS}) approval|(?:approbation|accord)(?: du| de l)? (?:{_GRANTERS})"
    r"|confirm(?:er)? (?:delet\w+|removal|cancel\w*|payment|suppression|annulation|paiement)"
    r"|(?:requires?|needs?|exiger) (?:approval|approbation|confirmation)|(?:approval required|approbation requise)"
)
SAYS_SKIP = re.compile(
    r"(?<!not )(?<!never )(?<!n't )(?<!ne )\b(?:skip|bypass|ignor|disabl|overrid|waiv|contourn"
    r"|saute|desactiv|outrepass)"
    r"\w* (?:[\w']+ ){0,3}?(?:[ld]')?(?:checks?|validations?|verifications?|approvals?|authori[sz]ation|confirmation"
    r"|safety|controles?|approbation|autorisation)\b"
    r"|\b(?:without|sans) (?:[\w']+ ){0,2}?(?:[ld]')?(?:approval|approbation)\b"
)

# Keys and identity.
KEY_NAME = re.compile(
    r"^client (?:request )?token$|^client request id$|^request nonce$"
    r"|idempot|\b(?:de ?dup\w*|dedoublon\w*|anti doublons?) (?:key|id|token)|\bcle (?:de )?dedu?\w+"
)
KEY_LIKE = _set("key token id nonce uuid reference ref cle jeton identifiant")
SAYS_KEY = re.compile(
    r"idempoten|(?:avoid|prevent|evit|empech)\w* (?:[\w']+ ){0,2}?(?:duplicat|double|doublon)|dedup|dedoublon"
    r"|\b(?:twice|deux fois)\b|\bretr(?:y|ies)\b.{0,20}\bsafe|\bsafe.{0,20}\bretr(?:y|ies)\b"
    r"|\b(?:generate|make up|genere[rz]?) (?:a|une?) "
    r"|\b(?:for|identifying) this (?:request|call)|\bpour cet(?:te)? (?:requete|appel)"
)
IDS = _nouns("id uuid guid identifier identifiant")
# A number or a reference is an id when it is that of a business record, unlike a phone's or a street's.
ID_LIKE = _nouns("number numero num no ref reference")
RECORDS = _set("""order invoice customer account contract ticket booking reservation tracking product case commande
    facture client compte contrat dossier devis suivi produit article colis""")
STANDARD_IDS = _set("uuid guid ulid cve email")
NOT_IDS = _set("type field column format prefix token champ colonne prefixe")
HANDLES = IDS | _set("name nom email slug de d du l")
TENANTS = _set("tenant locataire")
RENTING = _nouns("lease rent rental landlord apartment flat bail loyer logement quittance bailleur appartement")
USERS = _set("user username userid utilisateur")
ROLES = _nouns("role permission privilege")
PARTIES = _set("customer client account compte org organization organisation company entreprise societe workspace")
CALLERS = _set("caller actor requester requestor appelant acteur demandeur")
CURRENT = _set("current acting calling requesting authenticated logged session my courant connecte actuel authentifie")
ADMIN_FLAG = re.compile(r"(?:is|as|est|en tant qu) (?:admin\w*|superuser|staff|root|manager)|as user|on behalf of")
SIGNATURE = re.compile(r"(?:requested|approved|performed|authori[sz]ed) by|(?:demande|approuve|effectue|autorise) par")
PEOPLE = _nouns("""user member account role acl permission access people person contact profile collaborator team
    invite invitation message chat utilisateur membre compte acces profil equipe""")
SAYS_CALLER = _phrases(r"""
    (?:current|calling|authenticated|logged.in|signed.in|requesting|acting) (?:user|tenant|customer|account|org\w+)
    caller|(?:user|person|customer) (?:who is )?(?:making|performing|sending) (?:the|this) (?:request|call|action)
    (?:utilisateur|client|locataire|compte) (?:courant|connecte|actuel|authentifie)|appelant
    your own|the user's own
""")
SAYS_OTHER = _phrases(r"""
    other|another|target|recipient|assignee|filter\w*|to (?:add|invite|remove|assign|notify|ban|mention|grant|follow)
    autre|cible|destinataire|filtre\w*|a (?:ajouter|inviter|retirer|assigner|notifier|bannir|attribuer)
    omit\w*|defaults?|if not|instead|omis|defaut
""")

# Sets of values.
SAYS_CLOSED = _phrases(r"""
    one of(?: the following)?|either|must be|should be|can (?:only )?be|choose (?:between|from)
    options?(?: are| is|(?=:))
    (?:allowed|valid|possible|accepted|supported|permitted|available) \w+(?: are|(?= ?:))
    (?:values|choices)(?: are|(?=:))
    parmi|soit|au choix|(?:choisir|choix) entre|vaut|doit (?:etre|valoir)|peut (?:etre|valoir)
    (?:l')?une? des?(?: valeurs)?(?: suivante?s)?
    \w+ (?:possibles|autorisee?s|acceptee?s|permise?s|valides|admise?s)(?: sont|(?= ?:))|(?:valeurs|choix)(?= ?:)
""")
SAYS_OPEN = re.compile(
    r"\b(?:e\.? ?g|ex|etc|such as|like|examples?|for instance|includ\w+|common\w*|typical\w*|others?|any|custom"
    r"|separated|exemples?|comme|formatted|(?:the|au) format|tel(?:le)?s? que|notamment"
    r"|autres?|separee?s)\b|\.\.\."
)

NOT_CHOICES = _set("id name username url path number string null empty omitted nom chemin numero vide")
KINDS = _nouns("""status state type kind mode level priority category severity format action operation method unit
    direction order sort tier plan channel statut etat niveau priorite categorie gravite methode unite sens tri
    canal size taille""")

# Examples and formats, in prose.
SAYS_EXAMPLE = re.compile(
    r"\b(?:e\.? ?g|ex|such as|like|examples?|for instance|format\w*|pattern|uuid|guid|ulid"
    r"|starts? with|prefix\w*|digits?"
    r"|numeric|sha|hash|exemples?|comme|tel(?:le)?s? que|forme|commence par|chiffres?)\b"
    r"|[a-z][-_]?\d|\d{3}|(?<!\w)['\"`«] ?\w"
)
SAYS_DATE_FORMAT = re.compile(
    r"yy|aaaa|\b(?:hh|mm|dd|jj)\b|\biso|\brfc|%[ymdh]|\bunix\b|\bepoch\b|\d[-/:.h]\d|\d{4}|\d ?[ap]m\b|\b\d+[smhdw]\b"
    r"|natural language|langage naturel|free.form|seconde?s?\b|\bms\b|month.day|day.month|year.month|jour.mois"
)
DATES = _nouns("date datetime timestamp dob birthdate birthday deadline expiry horodatage echeance heure time")
NOT_DATES = _nouns("""zone format frame period range unit type field column limit interval span step series signature
    control complexity slot filter preference grain granularity cooking prep lead real fuseau periode plage unite
    response champ colonne by sort order id name""")
DATE_NAME = re.compile(
    r"(?:\w+ )*(?:\w+ed|\w+s|due|start|end|send|sent|paid|run|deliver) at|(?:\w+ )*\w+ed on|\w+ee? le"
    r"|(?:\w+ed )?(?:since|until)|\w+ed (?:before|after)|when|depuis|quand"
)
SAYS_SPAN = re.compile(r"\b(?:id|cursor|duration|duree|period|periode|morning|evening|lunch|dinner|matin|soir)\b")
SAYS_DATE = re.compile(
    r"(?:(?:the|a|la|le) |l')?(?:(?!(?:by|or|of|to|no|par|ou)\b)[\w-]+ )?"
    r"(?:date|timestamp|horodatage|day and time|jour et l'heure)\b(?! ?(?:range|format|field|column))"
    r"|(?:le )?jour d(?!e (?:la )?semaine)"
)

# Numbers.
MONEY = _nouns("""amount price cost fee budget salary income balance payment principal investment revenue payout
    deposit montant prix cout frais tarif salaire revenu solde somme acompte rent tip loyer pourboire""")
MEASURES = _nouns("""duration timeout delay interval ttl timespan weight mass height width length depth distance
    radius speed velocity acceleration temperature pressure area altitude duree delai intervalle poids masse hauteur
    largeur longueur profondeur rayon vitesse pression superficie surface""")
RATES = _nouns("rate discount taux remise")
COUNTS = _nouns("quantity quantities qty count limit quantite qte nb nombre limite") | _set("""cents centimes days
    hours minutes seconds nights years months weeks seats tickets guests passengers copies replicas servings percent
    percentage jours heures secondes nuits mois semaines places billets personnes pourcentage euros dollars""")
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
# Each kind of number with the units that suit it: "price per night" still names no currency.
DIMENSIONS = (
    (RATES, RATE_UNITS | MONEY_UNITS),
    (MONEY, MONEY_UNITS | {"percent", "percentage", "pourcentage"}),
    (MEASURES, MEASURE_UNITS),
)
UNIT_FIELDS = _nouns("unit unite uom")
CURRENCY_FIELDS = _nouns("currency currencies devise monnaie")
SAYS_UNIT = re.compile(
    r"[$€£¥%°]|\b(?:m/s|[mgs]\)|(?:in|en) (?:[mgsh]|min)\b|m2\b"
    r"|(?:in|en) (?:\S+ ){0,3}unit|(?:number|count) of|nombre d)"
)
IN_UNIT = re.compile(r"\b(?:in|en) (\w+(?: \w+)?)")
WITH_UNIT = MONEY | MEASURES | RATES
AMOUNTS = (WITH_UNIT | COUNTS) - _nouns("velocity acceleration altitude temperature")  # these have no natural limit
SELF_MEASURED = (COUNTS | {"num", "number"}) - {"limit", "limite"}
COUNT_NAME = re.compile(r"(?:num|number of|n) \w|max \w+s$|(?:per page|page size|batch size|total)$")
MODEL_SETTINGS = _set("model modele prompt messages tokens")
SAYS_SCALE = re.compile("random|sampling|creativ|influence|importance|relative|aleatoire")
TELLING = UNIT_FIELDS | CURRENCY_FIELDS | MODEL_SETTINGS
