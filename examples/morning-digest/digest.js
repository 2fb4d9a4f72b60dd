// What this returns is posted to the channel, and so is any error that it throws.
export default async (ctx) => {
  // More than 200 might not fit in one request to the model.
  const found = await ctx.gmail.search("is:unread newer_than:3d", { limit: 201 });
  const mail = found.slice(0, 200).map(({ from, subject, snippet }) => ({ from, subject, snippet }));

  const response = await fetch("${env:STATUS_URL}", {
    headers: { authorization: 'Bearer getSecret("STATUS_TOKEN")' },
  });
  if (!response.ok) throw new Error(`The status API answered ${response.status}.`);
  const status = await response.json();

  const { text } = await ctx.ai.run(null, {
    prompt: `Write a short morning digest of this data.\n${JSON.stringify({ mail, status })}`,
  });
  if (mail.length === found.length) return text;
  return `${text}\n\nThis covers only the newest ${mail.length} unread mails.`;
};
