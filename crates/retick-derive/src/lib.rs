//! The derive macros of `retick`. They only describe a type; `retick` holds the logic and the
//! documentation.

mod attributes;
mod field;
mod record;
mod rpc;

use attributes::Role;
use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Makes a struct a component.
#[proc_macro_derive(State, attributes(net))]
pub fn state(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    record::derive(&item, Role::State).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a struct a player's input.
#[proc_macro_derive(Input, attributes(net))]
pub fn input(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    record::derive(&item, Role::Input).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a struct an effect.
#[proc_macro_derive(Effect, attributes(net))]
pub fn effect(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    record::derive(&item, Role::Effect).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a struct a reliable message.
#[proc_macro_derive(Rpc, attributes(net))]
pub fn rpc(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    record::derive(&item, Role::Rpc).unwrap_or_else(Error::into_compile_error).into()
}

/// Makes a struct a value that an identity can hold.
#[proc_macro_derive(Synced, attributes(net))]
pub fn synced(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    record::derive(&item, Role::Synced).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets a struct or an enum be a field of any of the others.
#[proc_macro_derive(Field, attributes(net))]
pub fn field(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as DeriveInput);
    field::derive(&item).unwrap_or_else(Error::into_compile_error).into()
}
