// Markdown as elements. The library only parses it: raw HTML stays text, and no picture is fetched.

import { h } from "../dom.js";
import MarkdownIt from "../vendor/markdown-it.esm.js";

const parser = new MarkdownIt({ html: false });
const TAGS = new Set("p blockquote ul ol li table thead tbody tr th td em strong s".split(" "));
const SIGNS = /^(#{1,6} \S|```|\|? *:?-{3,}:? *\|)|(^|\s)\*\*\S[^\n]*?\*\*|\]\(https?:/m;

/** Whether a text has a heading, a fence, a table, bold words or a link. A plain list reads as well as it is. */
export const isMarkdown = (text) => text.includes("\n") && SIGNS.test(text);

function opened(token) {
  if (token.tag === "a") {
    const address = token.attrGet("href");
    const isOutside = /^(https?:\/\/|mailto:)/i.test(address);
    return isOutside ? h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }) : h("span");
  }
  // Its headings are no part of the page's outline.
  if (/^h[1-6]$/.test(token.tag)) return h(`p.title.${token.tag}`);
  if (token.hidden || !TAGS.has(token.tag)) return h("span");
  const alignment = token.attrGet("style")?.match(/text-align:(\w+)/)?.[1];
  return h(token.tag, { start: token.attrGet("start"), class: alignment });
}

function leaf(token) {
  if (token.type === "inline") return fill(h("span"), token.children);
  if (token.type === "image") return h("span.muted", null, `[Picture: ${token.content} ${token.attrGet("src")}]`);
  if (token.type === "code_inline") return h("code", null, token.content);
  if (token.type === "fence" || token.type === "code_block") return h("pre", null, token.content);
  if (token.type.endsWith("break")) return h("br");
  return token.type === "hr" ? h("hr") : token.content;
}

function fill(root, tokens) {
  const open = [root];
  for (const token of tokens) {
    if (token.nesting < 0) open.pop();
    else if (token.nesting === 0) open.at(-1).append(leaf(token));
    else open.push(open.at(-1).appendChild(opened(token)));
  }
  return root;
}

export const markdown = (text) => fill(h("div.markdown"), parser.parse(text, {}));
