"""The name under which a tool is sent to a model. The API takes at most 64 ASCII letters, digits, `_` and `-`."""

import hashlib
import re
import unicodedata


def wire_name(name: str) -> str:
    """The name itself if the API takes it, or else a look-alike: "météo.jour" becomes "meteo_jour_5b57de71".

    The digest keeps "a.b" apart from "a/b". A counter would do that too, but would change when a tool is added.
    """
    if re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        return name
    unaccented = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    readable = re.sub(r"[^a-zA-Z0-9_-]+", "_", unaccented)
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{readable[:55]}_{digest[:8]}"
