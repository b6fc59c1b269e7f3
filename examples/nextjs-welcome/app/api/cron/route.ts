import { warden } from "@/lib/warden";

export const maxDuration = 60;

export async function GET(request: Request) {
  const secret = process.env.CRON_SECRET;
  if (!secret || request.headers.get("authorization") !== `Bearer ${secret}`) {
    return new Response(null, { status: 401 });
  }
  const summary = await warden.workOnce({ timeLimit: "50s" });
  return Response.json(summary, { status: summary.problems.length > 0 ? 500 : 200 });
}
