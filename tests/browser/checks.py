"""An accessibility checker, and Firefox, of which Playwright drives only its own build."""

import base64
import io
import itertools
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

from pypdf import PdfReader
from websockets.sync.client import connect

# It would otherwise look for updates and the like.
OFFLINE = 'user_pref("network.dns.disabled", true);'


def accessibility_faults(page):
    page.evaluate(Path(os.environ["AXE_CORE"]).read_text("utf-8"))
    found = page.evaluate("axe.run()")
    assert len(found["passes"]) > 10
    return [(it["id"], it["nodes"][0]["html"][:200]) for it in found["violations"]]


def in_firefox(html, script, folder):
    """The script's last value, and then the page as a PDF. It is driven by WebDriver BiDi."""
    program = os.environ.get("FIREFOX") or shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "install Firefox, or name its program in FIREFOX"
    (path := folder / "page.html").write_text(html, "utf-8")
    (profile := folder / "profile").mkdir()
    (profile / "user.js").write_text(OFFLINE)
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(filter(None, (re.search(r"ws://\S+", it) for it in process.stderr)))[0]
            with connect(f"{address}/session", max_size=None) as socket:
                numbers = itertools.count()

                def ask(method, **parameters):
                    socket.send(
                        json.dumps({"id": next(numbers), "method": method, "params": parameters})
                    )
                    answer = json.loads(socket.recv(timeout=120))
                    assert answer["type"] == "success", answer
                    return answer["result"]

                ask("session.new", capabilities={})
                tab = {"context": ask("browsingContext.create", type="tab")["context"]}
                ask("browsingContext.navigate", url=path.as_uri(), wait="complete", **tab)
                value = ask("script.evaluate", expression=script, target=tab, awaitPromise=True)
                printed = ask("browsingContext.print", shrinkToFit=False, **tab)["data"]
                return value["result"]["value"], base64.b64decode(printed)
        finally:
            process.terminate()


def printed_sizes(pdf):
    """For each page, the size in points of each piece of text."""
    found = []

    def note(text, page_matrix, text_matrix, _, size):
        if text.strip():
            found[-1].append(size * math.hypot(*page_matrix[:2]) * math.hypot(*text_matrix[:2]))

    for sheet in PdfReader(io.BytesIO(pdf)).pages:
        found.append([])
        sheet.extract_text(visitor_text=note)
    return found


def broken_words(page):
    """The words of up to 20 letters that a table's cell has put on two lines."""
    return page.evaluate("""() => {
      const all = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      while (texts.nextNode()) {
        const node = texts.currentNode, range = document.createRange();
        if (!node.parentElement.closest("td, th")) continue;
        for (const word of node.data.matchAll(/\\b\\w{2,20}\\b/g)) {
          range.setStart(node, word.index);
          range.setEnd(node, word.index + word[0].length);
          if (new Set([...range.getClientRects()].map((it) => it.top)).size > 1) all.push(word[0]);
        }
      }
      return all;
    }""")
