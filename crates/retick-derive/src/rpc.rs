//! The attributes on the struct of an `Rpc`.

use crate::attributes::net;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, Ident, Result, Type};

pub fn implement(item: &DeriveInput) -> Result<TokenStream> {
    let (mut from_anyone, mut buffered, mut reply) = (false, false, None::<Type>);
    for attribute in net(&item.attrs) {
        attribute.parse_nested_meta(|meta| {
            let usage = || meta.error("write `from = anyone`, `reply = Type` or `buffered`");
            match meta.path.require_ident()?.to_string().as_str() {
                "from" => match meta.value().and_then(|value| value.parse::<Ident>()) {
                    Ok(who) if who == "anyone" || who == "owner" => from_anyone = who == "anyone",
                    _ => return Err(meta.error("write `from = anyone` or `from = owner`")),
                },
                "reply" => reply = Some(meta.value().map_err(|_| usage())?.parse()?),
                "buffered" => buffered = true,
                _ => return Err(usage()),
            }
            Ok(())
        })?;
    }
    let (ident, has_reply) = (&item.ident, reply.is_some());
    if buffered && has_reply {
        let message = "a buffered RPC has no last receiver, so it takes no reply: remove one";
        return Err(Error::new(ident.span(), message));
    }
    let request = has_reply.then(|| quote!(impl ::retick::Request for #ident {}));
    let reply = reply.map_or(quote!(()), |reply| quote!(#reply));
    Ok(quote! {
        impl ::retick::Rpc for #ident {
            type Reply = #reply;

            const RULES: __retick::RpcRules = __retick::RpcRules {
                from_anyone: #from_anyone,
                has_reply: #has_reply,
                buffered: #buffered,
            };
        }

        #request
    })
}
