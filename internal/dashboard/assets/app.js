// @ts-check
// Routing, live updates and the theme.
/** @import {About, Section} from '../types' */
import { conversation } from './conversation.js';
import { el, link } from './dom.js';
import { overview } from './overview.js';

const POLL_MS = 1500;

/** @param {string} selector */
const find = selector => /** @type {HTMLElement} */ (document.querySelector(selector));
const [main, live, problem, themeButton] = ['main', '#live', '#problem', '#theme'].map(find);

class NotFound extends Error {}

/** @param {string} name @param {Record<string, string>} query @returns {Promise<any>} */
async function api(name, query = {}) {
  const response = await fetch(`api/${name}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error('ccproxy does not answer. This page goes on when it does.');
  });
  if (!response.ok) throw new (response.status === 404 ? NotFound : Error)(await response.text());
  return response.json();
}

/** @type {About} */
let about;

/** @param {Record<string, string>} query @returns {Promise<Section[]>} */
async function load(query) {
  about ??= await api('about');
  find('#simulated').hidden = !about.simulated;
  if (!('conversation' in query)) {
    const [totals, page] = await Promise.all([api('overview', query), api('conversations', query)]);
    return overview(totals, page, about, query);
  }
  try {
    return conversation(await api('conversation', { id: query.conversation }), about, query);
  } catch (error) {
    if (!(error instanceof NotFound)) throw error;
    return [{ data: 'missing', build: () => el('.card.welcome.stack', el('h1', 'Not found'), el('p', error.message), link({}, 'Back to the overview')) }];
  }
}

/** What is on the screen: its conversation, the data of each section, and the state of the ledger. */
const shown = { page: '', sections: /** @type {string[]} */ ([]), stamp: '' };

/** @param {string} page @param {Section[]} sections */
function draw(page, sections) {
  if (page !== shown.page || sections.length !== shown.sections.length) {
    main.replaceChildren(...sections.map(() => el('div')));
    Object.assign(shown, { page, sections: [] });
    document.title = page ? `${page} · ccproxy` : 'ccproxy';
    scrollTo(0, 0);
  }
  sections.forEach(({ data, build }, i) => {
    const [key, slot] = [JSON.stringify(data), main.children[i]];
    if (key === shown.sections[i]) return;
    const scrolled = [...slot.querySelectorAll('.scroll')].map(node => node.scrollTop);
    slot.replaceChildren(build() || '');
    slot.normalize();
    slot.querySelectorAll('.scroll').forEach((node, n) => { node.scrollTop = scrolled[n] ?? 0; });
    shown.sections[i] = key;
  });
}

async function refresh() {
  const { hash } = location;
  let failure = '';
  try {
    // The minute is part of the stamp, since the charts move on with it.
    const stamp = [hash, await api('revision'), Math.floor(Date.now() / 60000)].join(' ');
    if (stamp !== shown.stamp) {
      const query = Object.fromEntries(new URLSearchParams(hash.slice(1)));
      const sections = await load(query);
      if (hash !== location.hash) return;
      draw(query.conversation ?? '', sections);
      shown.stamp = stamp;
    }
  } catch (error) {
    failure = error instanceof Error ? error.message : String(error);
  }
  Object.assign(problem, { textContent: failure, hidden: !failure });
  const status = failure ? 'Not updating' : 'Live';
  if (live.textContent !== status) Object.assign(live, { textContent: status, className: failure ? 'down' : '' });
}

async function poll() {
  if (!document.hidden || !shown.stamp) await refresh();
  setTimeout(poll, POLL_MS);
}

const THEMES = ['auto', 'light', 'dark'];

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  themeButton.textContent = `Theme: ${theme}`;
  themeButton.onclick = () => {
    const next = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    setTheme(next);
    localStorage.setItem('ccproxy-theme', next);
  };
}

addEventListener('hashchange', refresh);
poll();
setTheme(localStorage.getItem('ccproxy-theme') ?? 'auto');
