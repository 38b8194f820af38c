// Whatever the server sends is set as text, never as markup.

const POSTS_SHOWN = 40;
const CACHE_MS = 2000; // a read can trail the stream by the reader's cache of timelines
const LANE_SAMPLES = 60;
const JOBS = {
  posts: "changed posts",
  route: "picks a post's lane",
  classify: "push or pull",
  deliver: "ordinary posts",
  bulk: "large audiences",
  imports: "old posts and backfills",
  celebrity: "pulled timelines",
  follows: "changed follows",
  backfill: "merges into feeds",
  cleanup: "deletions",
};
const SOURCES = { cache: "from the cache", rebuilt: "just built", database: "from SQL", stale: "from an old cache" };

const byId = (id) => document.getElementById(id);
const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

const sentAt = new Map(); // by post id, for posts made on this page
let view; // the chosen reader's stream, accounts and posts

function fill(row, texts) {
  for (const [name, text] of Object.entries(texts)) row.querySelector(`.${name}`).textContent = text;
  return row;
}

async function call(method, path, body) {
  const response = await fetch(path, { method, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The demo has stopped. Run `fanline demo --keep` again.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

async function attempt(work, button) {
  if (button) button.disabled = true;
  try {
    await work();
    byId("trouble").hidden = true;
  } catch (error) {
    Object.assign(byId("trouble"), { textContent: error.message, hidden: false });
  }
  if (button) button.disabled = false;
}

// The feed

function choose(reader) {
  view?.stream.close();
  const stream = new EventSource(`/v1/users/${reader}/feed/stream`);
  const own = (view = { reader, stream, accounts: [], posts: new Map(), removed: new Set(), reads: 0 });
  const showLink = (textContent, className) => Object.assign(byId("live"), { textContent, className });
  showLink("connecting", "chip");
  drawFeed();
  stream.addEventListener("open", () => attempt(read).then(() => own === view && showLink("live", "chip on")));
  stream.addEventListener("reset", () => attempt(read));
  stream.addEventListener("error", () => {
    showLink("reconnecting", "chip");
    if (stream.readyState === EventSource.CLOSED) setTimeout(() => own === view && choose(reader), 2000);
  });
  stream.addEventListener("post", (event) => {
    const item = JSON.parse(event.data);
    own.removed.delete(item.id);
    if (!own.posts.has(item.id)) own.posts.set(item.id, entry(item, performance.now()));
    drawFeed();
  });
  stream.addEventListener("removed", (event) => {
    own.removed.add(JSON.parse(event.data).id);
    drawFeed();
  });
}

// Follows and blocks are not streamed, so the page reads again after each.
async function read() {
  const [own, turn, recently] = [view, ++view.reads, performance.now() - CACHE_MS];
  own.removed.clear(); // it only has to outlast a read that began before the removal
  const [page, accounts] = await Promise.all([
    call("GET", `/v1/users/${own.reader}/feed?limit=${POSTS_SHOWN}`),
    call("GET", `/demo/readers/${own.reader}/accounts`),
  ]);
  if (own !== view || turn !== own.reads) return;
  const hidden = new Set(accounts.filter((each) => each.blocked || !each.followed).map((each) => each.id));
  const streamed = [...own.posts].filter(([, post]) => post.arrived > recently && !hidden.has(post.item.author_id));
  own.posts = new Map([...page.items.map((item) => [item.id, own.posts.get(item.id) ?? entry(item)]), ...streamed]);
  own.accounts = accounts;
  byId("source").textContent = `last read ${SOURCES[page.source]}`;
  drawFeed();
  drawAccounts();
}

function entry(item, arrived) {
  const handle = item.author.handle ?? `user_${item.author_id}`;
  const row = fill(fromTemplate("post-row"), { avatar: item.author_id.slice(-3), handle, text: item.body });
  row.dataset.id = item.id;
  row.classList.toggle("fresh", Boolean(arrived));
  row.querySelector(".avatar").style.setProperty("--hue", (item.author_id.slice(-3) * 137 + 150) % 360);
  row.querySelector("time").textContent = new Date(item.created_at).toLocaleString([], {
    month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit",
  });
  const remove = () => call("DELETE", `/demo/posts/${item.id}`).then(read);
  row.querySelector(".delete").onclick = ({ target }) => attempt(remove, target);
  return { item, arrived, row };
}

function newestFirst({ item: a }, { item: b }) {
  if (a.created_at !== b.created_at) return a.created_at < b.created_at ? 1 : -1;
  return BigInt(a.id) < BigInt(b.id) ? 1 : -1;
}

// Rows that stay are left in place, so that a click or a selection survives an arrival.
function drawFeed() {
  const posts = [...view.posts.values()].filter(({ item }) => !view.removed.has(item.id)).sort(newestFirst);
  posts.splice(POSTS_SHOWN);
  view.posts = new Map(posts.map((post) => [post.item.id, post]));
  const [list, rows] = [byId("feed"), posts.map((post) => post.row)];
  [...list.children].filter((row) => !rows.includes(row)).forEach((row) => row.remove());
  posts.forEach(({ item, arrived, row }, place) => {
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
    if (arrived && sentAt.has(item.id)) {
      const textContent = `arrived in ${duration(arrived - sentAt.get(item.id))}`;
      Object.assign(row.querySelector(".arrived"), { textContent, hidden: false });
    }
  });
}

// Accounts and posting

function drawAccounts() {
  const chosen = byId("author").value;
  byId("accounts").replaceChildren(...view.accounts.map(accountRow));
  byId("author").replaceChildren(...view.accounts.map(({ id, handle }) => new Option(handle, id, false, id === chosen)));
  drawHint();
}

function accountRow({ id, handle, followers, pulled, followed, blocked }) {
  const mode = pulled ? "pulled" : "pushed";
  const row = fill(fromTemplate("account-row"), {
    handle,
    mode,
    followers: `${followers.toLocaleString()} followers`,
    follows: followed ? "Unfollow" : "Follow",
    blocks: blocked ? "Unblock" : "Block",
  });
  row.dataset.id = id;
  row.querySelector(".mode").classList.add(mode);
  for (const [table, done] of [["follows", followed], ["blocks", blocked]]) {
    const [button, path] = [row.querySelector(`.${table}`), `/demo/readers/${view.reader}/${table}/${id}`];
    button.classList.toggle("undone", !done);
    button.onclick = () => attempt(() => call(done ? "DELETE" : "PUT", path).then(read), button);
  }
  return row;
}

function drawHint() {
  const { blocked, followed, pulled } = view.accounts.find((each) => each.id === byId("author").value);
  const route = pulled ? "Stored once, and merged into each feed as it is read." : "Written into each cached feed.";
  byId("hint").textContent = blocked || !followed ? "This reader will not see it." : route;
}

async function post() {
  const started = performance.now();
  const { id } = await call("POST", "/demo/posts", { author: byId("author").value, body: byId("body").value });
  sentAt.set(id, started);
  byId("body").value = "";
  drawFeed();
}

// Lanes

const lanes = new Map(); // by stage

function drawLane({ stage, backlog, age }) {
  if (!lanes.has(stage)) {
    const row = byId("lanes").appendChild(fill(fromTemplate("lane-row"), { stage, job: JOBS[stage] }));
    row.dataset.stage = stage;
    lanes.set(stage, { row, ages: Array(LANE_SAMPLES).fill(0) });
  }
  const { row, ages } = lanes.get(stage);
  ages.push(age);
  ages.shift();
  const tallest = Math.max(3, ...ages);
  const points = ages.map((each, x) => `${x},${23 - (23 * each) / tallest}`);
  row.querySelector("polygon").setAttribute("points", `0,24 ${points.join(" ")} ${LANE_SAMPLES - 1},24`);
  fill(row, { age: backlog ? duration(age * 1000) : "idle" }).classList.toggle("late", age >= 1);
}

async function watchLanes() {
  const found = await call("GET", "/demo/lanes").catch(() => []);
  found.forEach(drawLane);
  if (!found.length) lanes.forEach(({ row }) => fill(row, { age: "?" }));
  setTimeout(watchLanes, 250);
}

byId("reader").onchange = ({ target }) => choose(target.value);
byId("author").onchange = drawHint;
byId("burst").onclick = ({ target }) => attempt(() => call("POST", "/demo/burst"), target);
byId("compose").onsubmit = (event) => {
  event.preventDefault();
  attempt(post, event.submitter);
};
watchLanes();
attempt(async () => {
  const readers = await call("GET", "/demo/readers");
  byId("reader").replaceChildren(...readers.map(({ id, handle }) => new Option(handle, id)));
  choose(readers[0].id);
});
