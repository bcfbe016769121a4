//! Every derive but `Field`: lists a struct's fields with their policies.

use crate::attributes::{self, Attributes, Role};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Result};

pub fn derive(item: &DeriveInput, role: Role) -> Result<TokenStream> {
    let Data::Struct(data) = &item.data else {
        let message = "only a struct can derive this: derive `Field` here, and put it in a struct";
        return Err(Error::new(item.ident.span(), message));
    };
    if !item.generics.params.is_empty() {
        let message = "peers know this type by its name, so it cannot be generic: \
                       write a struct for each use";
        return Err(Error::new(item.generics.span(), message));
    }
    let home = if role == Role::Rpc { None } else { attributes::home(&item.attrs, role)? };
    let (local, home) = (home.is_some(), home.unwrap_or(quote!(Everywhere)));
    let (mut visits, mut checks, mut sent) = (Vec::new(), Vec::new(), 0u32);
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let attributes = Attributes::of_field(&field.attrs, role)?;
        if let Some(attribute) = attributes::net(&field.attrs).next().filter(|_| local) {
            let message = "no field of this struct is sent: remove this attribute";
            return Err(Error::new(attribute.span(), message));
        }
        if local || attributes.local {
            visits.push(quote!(visitor.local(|this| &this.#member, |this| &mut this.#member);));
            continue;
        }
        let Some(bit) = 1u64.checked_shl(sent) else {
            let message = "at most 64 fields are replicated: move some into a nested struct";
            return Err(Error::new(field.span(), message));
        };
        sent += 1;
        let (kind, name) = (&field.ty, member.to_token_stream().to_string());
        let Attributes { policy, blend, checks: own, .. } = attributes;
        let blend = blend.unwrap_or(quote!(None));
        let visit = quote_spanned!(kind.span()=> field::<#kind>);
        visits.push(quote! {
            visitor.#visit(__retick::Member {
                name: #name,
                bit: #bit,
                policy: __retick::Policy { #(#policy,)* ..__retick::Policy::PLAIN },
                blend: __retick::Blend::#blend,
                get: |this| &this.#member,
                get_mut: |this| &mut this.#member,
            });
        });
        if role == Role::Input {
            let message = "an input has a fixed size: use an array in place of a string or a list";
            checks.push(quote_spanned! {kind.span()=>
                const _: () = assert!(<#kind as ::retick::Field>::SHAPE.blobs == 0, #message);
            });
        }
        if role == Role::Synced {
            let message = "an entity can become hidden while a synced value names it: \
                           keep the reference in a component, or name an `Identity`";
            checks.push(quote_spanned! {kind.span()=>
                const _: () = assert!(!<#kind as ::retick::Field>::SHAPE.refers, #message);
            });
        }
        if !own.is_empty() {
            checks.push(quote!(const _: () = { type F = #kind; #(#own)* };));
        }
    }

    let (ident, name) = (&item.ident, item.ident.to_string());
    let role = match role {
        Role::State => {
            quote!(impl ::retick::State for #ident { const HOME: __retick::Home = __retick::Home::#home; })
        }
        Role::Effect => quote!(impl ::retick::Effect for #ident {}),
        Role::Input => quote!(impl ::retick::Input for #ident {}),
        Role::Rpc => crate::rpc::implement(item)?,
        Role::Synced => quote!(impl ::retick::Synced for #ident {}),
    };
    Ok(quote! {
        const _: () = {
            use ::retick::__private as __retick;

            #[automatically_derived]
            impl __retick::Record for #ident {
                const NAME: &'static str = #name;

                #[inline(always)]
                fn visit(visitor: &mut impl __retick::Visitor<Self>) {
                    #(#visits)*
                }
            }

            #[automatically_derived]
            #role

            #(#checks)*
        };
    })
}
