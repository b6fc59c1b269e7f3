create table "Account" (id text primary key, email text not null unique, name text not null);
