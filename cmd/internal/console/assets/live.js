// Keeps a page up to date by fetching it again and changing only what differs, so that focus,
// selection, open details and scroll stay as they are. Every page also works without it.
'use strict';

const QUICK = 700, SLOW = 3000, PATIENCE = 15000, FLASH = 10000, DOUBLE_CLICK = 600;
const byId = id => document.getElementById(id);
const parse = html => new DOMParser().parseFromString(html, 'text/html');
const live = 'live' in document.body.dataset;

let etag = '', wait = QUICK, timer, flashTimer, held = false, lastHeard = new Date();
// skew is how far the server's clock is ahead. round tells a poll that it has been overtaken.
let skew = 0, round = 0;
// busy has the buttons whose forms are on their way. The page stands still until stillUntil.
const busy = new Set();
let stillUntil = 0, centred;

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute('data-keep') || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === 'open' || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// Children are matched by ID, and those without one in order among their own kind.
function morphChildren(old, fresh) {
  const key = node => node.nodeName + '#' + (node.getAttribute?.('id') ?? '');
  const spare = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map(node => [spare.get(key(node))?.shift(), node]);
  for (const unused of spare.values()) unused.forEach(node => node.remove());
  let next = old.firstChild;
  for (const [match, node] of pairs) {
    // Moving an element would cost it its focus, so text is moved around it instead.
    while (match?.nodeType === Node.ELEMENT_NODE && next?.nodeType === Node.TEXT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? node, next);
    if (match) morph(match, node);
  }
}

function show(page) {
  const focused = document.activeElement, around = focused.closest('li[id], tr[id], header[id]');
  countDown(page);
  morphChildren(document.body, page.body);
  document.title = page.title;
  centre();
  if (document.activeElement === focused) return;
  // A button that has done its work hands the focus to its neighbour.
  const heir = focused.isConnected ? focused : around?.isConnected && around.querySelector('a, button, summary');
  (heir || byId('main')).focus({preventScroll: true});
}

function countDown(root) {
  for (const element of root.querySelectorAll('[data-until]')) {
    const left = Math.ceil((Date.parse(element.dataset.until) - Date.now() - skew) / 1000);
    const parts = [[left / 86400, 'd'], [left / 3600 % 24, 'h'], [left / 60 % 60, 'm'], [left % 60, 's']];
    const from = parts.findIndex(([n]) => n >= 1);
    const text = from < 0 ? 'due, ' : `in ${parts.slice(from, from + 2).map(([n, unit]) => Math.floor(n) + unit).join(' ')}, `;
    if (element.textContent !== text) element.textContent = text;
  }
}

// clock gives a time in the flow file's zone, like all others on the page.
function clock(time) {
  return new Date(time.getTime() + skew + 1000 * byId('offline').dataset.offset).toISOString().slice(11, 19);
}

function say(id, text) {
  if (byId(id).textContent === text) return;
  byId(id).replaceChildren(...(text ? [Object.assign(document.createElement('p'), {textContent: text})] : []));
}

function flash(text) {
  say('flash', text);
  clearTimeout(flashTimer);
  flashTimer = setTimeout(() => say('flash', ''), FLASH + 50 * text.length);
}

function pulse(state) {
  Object.assign(byId('pulse'), {hidden: false, textContent: state}).dataset.state = state;
}

async function poll() {
  clearTimeout(timer);
  if (held || busy.size || document.hidden || !live) return;
  const mine = ++round, started = Date.now();
  let trouble = '';
  try {
    const response = await fetch(location.href, {
      headers: {'Waybill-Poll': '1', 'If-None-Match': etag}, signal: AbortSignal.timeout(PATIENCE),
    });
    const html = await response.text();
    if (mine !== round) return;
    if (response.status === 401) return location.reload();
    const ahead = Date.parse(response.headers.get('Date')) - Date.now();
    skew = Math.abs(ahead) > 2000 ? ahead : 0;
    etag = response.headers.get('ETag') ?? '';
    wait = response.status === 304 ? Math.min(1.3 * wait, SLOW) : QUICK;
    if (response.ok) show(parse(html));
    else if (!etag) trouble = parse(html).getElementById('problem')?.textContent ?? 'Waybill cannot be reached.';
  } catch {
    if (mine !== round) return;
    trouble = 'Waybill cannot be reached.';
  }
  if (!trouble) lastHeard = new Date();
  say('offline', trouble && `${trouble} This page is as it was at ${clock(lastHeard)}, and keeps trying.`);
  pulse(trouble ? 'Offline' : 'Live');
  // A page that is slow to make is asked for less often.
  timer = setTimeout(poll, trouble ? SLOW : Math.max(wait, Math.min(5 * (Date.now() - started), PATIENCE)));
}

// send returns where a form's answer leads, or throws what to tell the operator. A request that fails
// may have arrived all the same, so it first asks whether anybody is there.
async function send(form, button) {
  const action = button?.getAttribute('formaction') ?? form.getAttribute('action');
  const body = new URLSearchParams(new FormData(form, button));
  const there = await fetch('/healthz', {cache: 'no-store', signal: AbortSignal.timeout(PATIENCE)}).catch(() => null);
  if (!there?.ok) throw new Error('Waybill cannot be reached, so nothing was done. Try again when it is back.');
  // An order of a million steps takes its time, but a live page must not stand still for good.
  const signal = live ? AbortSignal.timeout(4 * PATIENCE) : null;
  const response = await fetch(action, {method: 'POST', body, signal, headers: {'Waybill-Form': '1'}}).catch(() => null);
  if (response?.status === 204) return new URL(response.headers.get('Location'), location);
  const problem = parse(await response?.text().catch(() => '') ?? '').getElementById('problem')?.textContent;
  if (problem) throw new Error(problem);
  if (response?.status < 500) throw new Error(`That was refused (${response.status}), so nothing was done.`);
  throw new Error('Waybill did not answer, so that may or may not have been done. Pressing again does nothing twice.');
}

// act sends a form without leaving the page, unless the answer is another page. The page stands still for
// as long as a double click takes, so that the second click meets the same button, which is busy.
async function act(form, button) {
  stillUntil = performance.now() + DOUBLE_CLICK;
  busy.add(button);
  round++;
  button?.setAttribute('aria-busy', 'true');
  try {
    const to = await send(form, button);
    while (performance.now() < stillUntil) await new Promise(resolve => setTimeout(resolve, stillUntil - performance.now()));
    if (!live || to.pathname !== location.pathname) return location.assign(to);
    const html = await fetch(to).then(response => response.text()).catch(() => '');
    const page = parse(html), told = page.getElementById('flash');
    if (!told) throw new Error('Waybill has taken that, but has not answered since.');
    flash(told.textContent);
    show(page);
    [etag, wait, held] = ['', QUICK, false];
  } catch (error) {
    flash(error.message);
  } finally {
    button?.removeAttribute('aria-busy');
    busy.delete(button);
  }
  poll();
}

// centre scrolls a graph that is wider than the screen to the page's connector, or else to the worst trouble.
// It leaves the reader's own scrolling alone until that is another connector.
function centre() {
  const picture = byId('picture');
  const node = ['.current', '.down', '.bad', '.warn'].map(kind => picture?.querySelector(kind)).find(Boolean);
  if (!node || node === centred) return;
  centred = node;
  const box = node.getBoundingClientRect();
  picture.scrollLeft += box.left + (box.width - innerWidth) / 2;
}

document.documentElement.classList.add('scripted');
if (byId('flash')) flash(byId('flash').textContent);

document.addEventListener('submit', event => {
  if (!event.target.matches('#act, #order, [data-in-place]')) return;
  event.preventDefault();
  if (!busy.has(event.submitter)) act(event.target, event.submitter);
});
// A second click or a key that is held down was not meant for a button that has only just come there.
for (const type of ['click', 'keydown']) {
  document.addEventListener(type, event => {
    const again = event.detail > 1 || event.repeat && event.key === 'Enter';
    if (again && event.target.closest('button')?.form) event.preventDefault();
  });
}

if (live) {
  document.addEventListener('change', ({target}) => {
    if (target.id === 'tick-all') target.form.querySelectorAll('[name=id]').forEach(box => box.checked = target.checked);
  });
  byId('pulse').addEventListener('click', () => {
    held = !held;
    round++;
    pulse(held ? 'Held' : 'Live');
    poll();
  });
  document.addEventListener('visibilitychange', poll);
  pulse('Live');
  centre();
  matchMedia('(max-width: 860px)').addEventListener('change', () => {
    centred = null;
    centre();
  });
  countDown(document);
  setInterval(countDown, 500, document);
  timer = setTimeout(poll, QUICK);
}
