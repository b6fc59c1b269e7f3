import type { Alert } from "../message.js";
import { colours, FIRST_ACTION, LINK, type Outline, outlineOf, plainText } from "./outline.js";
import { shorten } from "./shorten.js";

const MAX_SUBJECT_CHARS = 200;

export function layOutMail(alert: Alert): { subject: string; text: string; html: string } {
  const outline = outlineOf(alert);
  // Some mail programs start a new thread when the subject changes, so the status is in the first line of the body.
  const reply = ["incident.opened", "incident.escalated", "digest"].includes(alert.type) ? "" : "Re: ";
  const subject = `[${alert.data.drill ? "DRILL, " : ""}${outline.place}] ${outline.topic}`;
  return {
    // A reader's program decodes "=?utf-8?…?=", which could bring back the line breaks that were taken out.
    subject: reply + shorten(subject, MAX_SUBJECT_CHARS, (text) => text.replaceAll("=?", "= ?")),
    text: plainText(outline),
    html: html(outline),
  };
}

function html({ title, tone, summary, fields, firstAction, link }: Outline): string {
  const colour = colours[tone];
  const rows = fields.map(
    ({ label, text }) =>
      `<tr><th scope="row" style="padding:3px 16px 3px 0;text-align:left;vertical-align:top;white-space:nowrap">` +
      `${escapeHtml(label)}</th><td style="padding:3px 0">${escapeHtml(text)}</td></tr>`,
  );
  const parts = [
    `<!doctype html><html lang="en"><body style="font:15px/1.45 system-ui,Arial,sans-serif">`,
    `<div style="max-width:680px;word-break:break-word">`,
    `<h1 style="font-size:18px;color:${colour}">${escapeHtml(title)}</h1>`,
    `<p>${escapeHtml(summary)}</p>`,
    rows.length > 0 && `<table style="border-collapse:collapse;font:inherit">\n${rows.join("\n")}\n</table>`,
    firstAction &&
      `<p style="padding:8px 12px;border-left:4px solid ${colour}"><b>${FIRST_ACTION}:</b> ${escapeHtml(firstAction)}</p>`,
    link && `<p><b>${LINK}:</b> <a href="${escapeHtml(link)}">${escapeHtml(link)}</a></p>`,
    "</div></body></html>",
  ];
  return parts.filter(Boolean).join("\n");
}

function escapeHtml(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll('"', "&quot;");
}
