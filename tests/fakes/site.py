"""A small shop with a sign-in, a form of two pages, and a page of odds and ends."""

from aiohttp import web

_SIGN_IN = """<title>Sign in</title><form method=post action=/session>
<label>Name <input name=user value=someone></label>
<label for=p>Password</label><input id=p name=password type=password><button>Sign in</button>"""
_FIRST = """<title>Order</title><h1>Hello, ines</h1><form action=/second>
<label>Size <select name=size><option value=s>Small<option value=l>Large</select></label>
<label><input type=checkbox name=gift> Gift wrap</label>
<input type=date name=day aria-label=Day><input type=hidden name=childNodes disabled>
<button>Next</button>"""
_SECOND = """<title>Address</title><form method=post>
<textarea name=street placeholder=Street></textarea><input type=submit value=Order>"""
_ODDS = """<title>Odds</title><article><h2>Care</h2><p>Water the <b>basil</b> every morning, before
the sun reaches the window, and turn the pot once a week so that it grows straight.</p></article>
<p hidden>Hidden words</p><a href=/bill>Bill</a> <a href=/first target=_blank>Elsewhere</a>
<button onclick="this.textContent = 'Called ' + prompt('Its name?')">Name it</button>
<div style="position:relative"><button>Covered</button>
<p style="position:absolute;inset:0;margin:0"></div><div><template shadowrootmode=open>
<button onclick="this.textContent = 'Lit'">Shadow</button></template></div>
<div style="height:3000px"></div>
<iframe srcdoc="<button onclick=&quot;this.textContent = 'Hung'&quot;>Framed</button>"></iframe>"""


def _page(markup):
    return web.Response(text=f"<!doctype html>{markup}", content_type="text/html")


class FakeSite:
    def __init__(self):
        self.paths, self.orders = [], []

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://localhost:{self.port}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _serve(self, request):
        self.paths.append(request.path)
        form = dict(await request.post())
        match request.method, request.path:
            case "POST", "/session" if form == {"user": "ines", "password": "sésame"}:
                headers = {"Location": "/first", "Set-Cookie": "who=ines"}
                return web.Response(status=303, headers=headers)
            case _, "/away":
                return web.Response(status=302, headers={"Location": request.query["to"]})
            case _, "/long":
                strict = """<meta http-equiv=Content-Security-Policy content="script-src 'none'">"""
                return _page(f"{strict}<pre>{'basil ' * 100_000}")
            case _, "/framed":
                return _page("<frameset><frame src=/odds></frameset>")
            case _, "/odds":
                return _page(_ODDS)
            case _ if request.cookies.get("who") != "ines":
                return _page(_SIGN_IN)
            case _, "/bill":
                headers = {"Content-Disposition": 'attachment; filename="bill.csv"'}
                return web.Response(text="basil,3", headers=headers)
            case "GET", "/second":
                return _page(_SECOND)
            case "POST", "/second":
                self.orders.append({**request.query, **form})
                return _page("<body style='background:#0f0'><h1>Thank you</h1>")
        return _page(_FIRST)
