import { Body, Heading, Html, Text } from "@react-email/components";

export function Welcome({ name }: { name: string }) {
  return (
    <Html lang="en">
      <Body>
        <Heading>{`Welcome, ${name}`}</Heading>
        <Text>Your account is ready.</Text>
      </Body>
    </Html>
  );
}
